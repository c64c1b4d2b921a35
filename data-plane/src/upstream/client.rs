//! Pooled connections to providers.

use std::{io, net::IpAddr, sync::Arc, time::Duration};

use futures_util::FutureExt;
use http::{HeaderValue, Request, Response, Uri, uri::Scheme};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::{
            self,
            connect::{HttpConnector, proxy::Tunnel},
        },
        proxy::matcher::Matcher,
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt, service_fn, util::BoxCloneSyncService};

use super::{
    body::{Download, Pieces},
    plain,
};

/// Under the minute for which most load balancers keep an idle connection.
pub(super) const IDLE: Duration = Duration::from_secs(50);
const PING: Duration = Duration::from_secs(30);

pub(super) type Connector = BoxCloneSyncService<Uri, Stream, BoxError>;
pub(super) type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;
type Dialer = BoxCloneSyncService<Uri, TokioIo<TcpStream>, BoxError>;

/// What providers must agree on to share a client.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Settings {
    pub connect_timeout: Duration,
    pub http2_only: bool,
    /// The host and port of a provider that has no TLS.
    pub plain: Option<String>,
}

pub enum Client {
    Plain(plain::Pool),
    /// With TLS, or HTTP/2, or both.
    General(Box<legacy::Client<Connector, Pieces>>),
}

impl Client {
    pub async fn send(&self, request: Request<Pieces>) -> Result<Response<Download>, BoxError> {
        match self {
            Self::Plain(pool) => pool.send(request).await,
            Self::General(client) => Ok(client.request(request).await?.map(|body| Download::new(body, None))),
        }
    }
}

pub fn build(settings: Settings) -> io::Result<Arc<Client>> {
    let connector = connector(settings.plain.is_none(), settings.connect_timeout)?;
    if let Some(host) = settings.plain.filter(|_| !settings.http2_only) {
        let host = HeaderValue::try_from(host).map_err(io::Error::other)?;
        return Ok(Arc::new(Client::Plain(plain::Pool::new(connector, host))));
    }
    let client = legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE)
        .http2_only(settings.http2_only)
        .http2_keep_alive_interval(PING)
        .build(connector);
    Ok(Arc::new(Client::General(Box::new(client))))
}

fn connector(tls: bool, patience: Duration) -> io::Result<Connector> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(PING));
    let proxies = Arc::new(Matcher::from_env());
    let dial = BoxCloneSyncService::new(service_fn(move |uri| dial(tcp.clone(), proxies.clone(), uri)));
    let secure = HttpsConnectorBuilder::new().with_tls_config(tls_config(tls)?).https_or_http();
    let secure = secure.enable_all_versions().wrap_connector(dial);
    Ok(BoxCloneSyncService::new(service_fn(move |uri| connect(secure.clone(), uri, patience))))
}

/// Trusts the system's roots, or those of `SSL_CERT_FILE`. Reading them is slow, so plain providers go without.
fn tls_config(needed: bool) -> io::Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let trusting =
        if needed { builder.with_native_roots()? } else { builder.with_root_certificates(RootCertStore::empty()) };
    Ok(trusting.with_no_client_auth())
}

async fn connect(secure: HttpsConnector<Dialer>, uri: Uri, patience: Duration) -> Result<Stream, BoxError> {
    let connected = tokio::time::timeout(patience, secure.oneshot(uri).boxed()).await;
    connected.unwrap_or_else(|_| Err(io::Error::from(io::ErrorKind::TimedOut).into()))
}

/// Goes through `HTTPS_PROXY` to a remote TLS address, unless `NO_PROXY` names it.
async fn dial(tcp: HttpConnector, proxies: Arc<Matcher>, uri: Uri) -> Result<TokioIo<TcpStream>, BoxError> {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    let Some(proxy) = proxies.intercept(&uri).filter(|_| uri.scheme() == Some(&Scheme::HTTPS) && !local) else {
        return Ok(tcp.oneshot(uri).await?);
    };
    let tunnel = proxy.basic_auth().cloned().into_iter().fold(Tunnel::new(proxy.uri().clone(), tcp), Tunnel::with_auth);
    Ok(tunnel.oneshot(uri).await?)
}
