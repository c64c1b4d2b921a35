//! Header names that are checked when the edge is compiled, and not on each request.

use http::{HeaderMap, HeaderName, HeaderValue};

macro_rules! name {
    ($name:literal) => {
        const { http::HeaderName::from_static($name) }
    };
}
pub(crate) use name;

/// Leaves out a header that has no value.
pub fn set(headers: &mut HeaderMap, name: HeaderName, value: &str) {
    if !value.is_empty()
        && let Ok(value) = HeaderValue::from_str(value)
    {
        headers.insert(name, value);
    }
}
