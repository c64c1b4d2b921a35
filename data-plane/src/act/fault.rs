//! Why a model did not answer, and so what to try next.

use std::{error::Error, io, time::Duration};

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderMap, StatusCode, header};
use turnyard_backplane::text::clip;
use turnyard_wire::Failure;

use crate::{
    Refusal, Turn, settle,
    upstream::{Model, headers},
};

const BACKOFF: Duration = Duration::from_millis(200);

/// Whose fault it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The edge refused the call before making it.
    Edge,
    /// The provider found the request wrong, as any other would.
    Request,
    /// This model cannot serve it, and asking again will not help.
    Model,
    /// Another of the provider's keys may do.
    Credential,
    /// It may well pass.
    Provider,
    /// The provider may still be working on it, and billing for it, so it is not asked again.
    Timeout,
}

#[derive(Debug)]
pub struct Fault {
    pub blame: Blame,
    pub refusal: Refusal,
    /// The provider's own headers, and its body if the client can read that.
    answer: Option<Box<(HeaderMap, Option<Bytes>)>>,
}

impl Fault {
    /// An error that the provider reported, by its status or in its stream.
    pub fn reported(failure: Failure) -> Self {
        let blame = match failure.status {
            401..=403 | 429 => Blame::Credential,
            404 | 405 | 501 => Blame::Model,
            408 | 500.. => Blame::Provider,
            _ => Blame::Request,
        };
        Self { blame, refusal: failure.into(), answer: None }
    }

    /// An error status. Clients recover by the wording of their vendor's errors, so `verbatim` keeps the body.
    pub fn answered(status: StatusCode, headers: HeaderMap, body: Bytes, verbatim: bool) -> Self {
        let fault = Self::reported(Failure::from_provider(status.as_u16(), &body));
        Self { answer: Some(Box::new((headers, verbatim.then_some(body)))), ..fault }
    }

    pub fn unavailable(blame: Blame, message: String) -> Self {
        Self { blame, refusal: Refusal::new(StatusCode::BAD_GATEWAY, "provider_unavailable", message), answer: None }
    }

    /// Names the kind of failure alone, since the error's own text may quote the provider's address.
    pub fn transport(provider: &str, error: &(dyn Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |error| (*error).source());
        let cause = match causes.filter_map(|cause| cause.downcast_ref::<io::Error>()).last() {
            Some(cause) if cause.kind() == io::ErrorKind::TimedOut => "timed out (connect_timeout_seconds)".into(),
            Some(cause) => cause.to_string(),
            None => "the connection closed before the answer was complete".to_owned(),
        };
        Self::unavailable(Blame::Provider, format!("The provider \"{provider}\" is unavailable: {cause}."))
    }

    pub fn timeout(provider: &str, waited: Duration, setting: &str) -> Self {
        Self::unavailable(Blame::Timeout, format!("The provider \"{provider}\" was silent for {waited:?} ({setting})."))
    }

    /// Whether no other model should be tried: the request is wrong, or the caller is past a budget or a limit.
    pub fn is_final(&self) -> bool {
        self.blame == Blame::Request || (self.blame == Blame::Edge && self.refusal.status != StatusCode::BAD_REQUEST)
    }

    pub fn retry_after(&self) -> Option<Duration> {
        headers::retry_after(&self.answer.as_ref()?.0)
    }

    /// How long to wait before repeating the call, or `None` if repeating it is no use.
    pub fn pause(&self, retries_so_far: u8) -> Option<Duration> {
        let forbidden =
            self.answer.as_ref().is_some_and(|answer| answer.0.get("x-should-retry").is_some_and(|v| v == "false"));
        let passing = self.blame == Blame::Provider || self.refusal.status == StatusCode::TOO_MANY_REQUESTS;
        let backoff = || (BACKOFF * (1 << retries_so_far.min(4))).mul_f64(rand::random_range(0.5..1.0));
        (passing && !forbidden).then(|| self.retry_after().unwrap_or_else(backoff))
    }

    /// Records it as the way that the turn ended.
    pub fn note(&self, turn: &Turn) {
        let status = match self.blame {
            Blame::Edge => settle::status_of(self.refusal.status.as_u16().into()),
            Blame::Request => "client_error",
            Blame::Timeout => "timeout",
            Blame::Model | Blame::Credential | Blame::Provider => "provider_error",
        };
        turn.record(|event| (event.status, event.error_code) = (status.into(), self.code().into()));
    }

    /// What may go into logs and records. A provider's own message may quote the prompt.
    pub fn code(&self) -> &str {
        clip(&self.refusal.code, 64)
    }

    /// Tells the model's circuit, if it bears on the model's health.
    pub fn count_against(&self, model: &Model) {
        if matches!(self.blame, Blame::Credential | Blame::Provider | Blame::Timeout) {
            let error = match self.code() {
                "provider_unavailable" if self.answer.is_none() => self.refusal.message.clone(),
                code => format!("{} {code}", self.refusal.status.as_u16()),
            };
            model.circuit.failed(error, self.retry_after());
        }
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self { blame: Blame::Edge, refusal, answer: None }
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let Some((headers, body)) = self.answer.map(|answer| *answer) else { return self.refusal.into_response() };
        let mut headers = headers::for_client(headers);
        match body {
            Some(body) => (self.refusal.status, headers, axum::body::Body::from(body)).into_response(),
            None => {
                headers.remove(header::CONTENT_ENCODING);
                (headers, self.refusal).into_response()
            }
        }
    }
}
