//! The one HTTP client. An exchange is bounded in time and size, goes only to the configured
//! address, and shows its credential to nobody else.

use std::error::Error as _;
use std::time::Duration;

use assize_core::text::clip;
use assize_host::parse_base;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, redirect};
pub use reqwest::{Method, StatusCode, Url};
use serde::de::DeserializeOwned;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The time limit for a whole exchange, unless the request sets its own.
const TIMEOUT: Duration = Duration::from_secs(60);
pub const BODY_LIMIT: usize = 16 << 20;
const EXCERPT_LIMIT: usize = 400;

#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    /// Trying again cannot help.
    #[error("{0}")]
    Unusable(String),
    /// Nothing was sent.
    #[error("no connection: {0}")]
    Unreachable(String),
    /// The server may have acted on the request, so check before sending it again.
    #[error("no answer: {0}")]
    Unanswered(String),
    #[error("the answer is over the limit of {} MiB", BODY_LIMIT >> 20)]
    TooLarge,
}

/// A secret, and how it travels: `header: {prefix}{secret}`.
pub struct Credential {
    /// The header's name, in lower case.
    pub header: &'static str,
    pub prefix: &'static str,
    pub secret: String,
}

pub struct Http {
    client: Client,
    base: Url,
    secret: Option<String>,
}

/// A response of any status. Redirects are not followed, since the credential would go with them.
#[derive(Debug)]
pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The body. In an error response the credential is redacted, in case the server echoed it.
    pub body: String,
}

impl Http {
    pub fn new(base: &str, credential: Option<Credential>) -> Result<Self, HttpError> {
        let base = parse_base(base).map_err(|fault| HttpError::Unusable(fault.into()))?;
        // This fails only if an earlier client has already installed the provider.
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds quickly")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut client = Client::builder()
            .user_agent(concat!("assize/", env!("CARGO_PKG_VERSION")))
            .default_headers(credential.iter().map(Credential::header).collect::<Result<_, _>>()?)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(TIMEOUT);
        if base.scheme() == "http" {
            // Over plain HTTP a proxy could read the credential, and certificates are not needed.
            client = client.no_proxy().tls_certs_only([]);
        }
        let client = client.build().map_err(|error| HttpError::Unusable(root_cause(error)))?;
        let secret = credential.map(|it| it.secret).filter(|secret| !secret.is_empty());
        Ok(Self { client, base, secret })
    }

    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.client.request(method, self.url(path))
    }

    /// Builds a request to a URL that the server gave. Another host must not get the credential.
    pub fn request_to(&self, method: Method, url: Url) -> Result<RequestBuilder, HttpError> {
        if url.origin() != self.base.origin() {
            return Err(HttpError::Unusable(
                "the server points to another host, which is not followed".into(),
            ));
        }
        Ok(self.client.request(method, url))
    }

    /// Each item of `path` is one segment below the base, whatever characters it holds.
    pub fn url(&self, path: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response, HttpError> {
        let mut response = request.send().await?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > BODY_LIMIT {
                return Err(HttpError::TooLarge);
            }
            body.extend_from_slice(&chunk);
        }
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let body = String::from_utf8_lossy(&body);
        let body = match self.secret.as_ref().filter(|_| !status.is_success()) {
            Some(secret) => body.replace(secret, "[redacted]"),
            None => body.into(),
        };
        Ok(Response { status, headers, body })
    }
}

impl Credential {
    fn header(&self) -> Result<(HeaderName, HeaderValue), HttpError> {
        let mut value = HeaderValue::try_from(format!("{}{}", self.prefix, self.secret))
            .map_err(|_| HttpError::Unusable("the key holds a control character".into()))?;
        value.set_sensitive(true);
        Ok((HeaderName::from_static(self.header), value))
    }
}

impl Response {
    pub fn json<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(&self.body)
    }

    /// The status and the start of the body, for a message.
    pub fn excerpt(&self) -> String {
        format!("{}: {}", self.status, clip(self.body.trim(), EXCERPT_LIMIT))
    }
}

impl From<reqwest::Error> for HttpError {
    fn from(error: reqwest::Error) -> Self {
        match (error.is_builder(), error.is_connect()) {
            (true, _) => Self::Unusable(root_cause(error)),
            (_, true) => Self::Unreachable(root_cause(error)),
            _ => Self::Unanswered(root_cause(error)),
        }
    }
}

/// The innermost cause, since the outer ones only say "error sending request".
fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let innermost = std::iter::successors(error.source(), |&cause| cause.source()).last();
    innermost.map_or_else(|| error.to_string(), ToString::to_string)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    const SECRET: &str = "made-up-key";

    /// Sends one request to a server that answers with `reply(head of the request)`.
    async fn exchange(path: &[&str], reply: fn(String) -> String) -> Result<Response, HttpError> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let base = format!("http://{}/base/", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let _ = stream.write_all(reply(head.join("\n")).as_bytes());
        });
        let key = Credential { header: "authorization", prefix: "Bearer ", secret: SECRET.into() };
        let http = Http::new(&base, Some(key)).unwrap();
        http.send(http.request(Method::GET, path)).await
    }

    #[tokio::test]
    async fn text_stays_in_its_segment_and_an_echoed_key_is_masked() {
        let echo = |head| format!("HTTP/1.1 400 Bad\r\n\r\n{head}");
        let response = exchange(&["a/../b?c#d", "e"], echo).await.unwrap();
        assert!(response.body.starts_with("GET /base/a%2F..%2Fb%3Fc%23d/e "), "{response:?}");
        assert!(response.body.contains("authorization: Bearer [redacted]"), "{response:?}");
    }

    #[tokio::test]
    async fn a_redirect_is_an_answer() {
        let moved = |_| "HTTP/1.1 302 Found\r\nlocation: /elsewhere\r\n\r\n".into();
        let response = exchange(&[], moved).await.unwrap();
        assert_eq!(response.status, StatusCode::FOUND);
        assert_eq!(response.headers["location"], "/elsewhere");
    }

    #[tokio::test]
    async fn a_flood_and_a_hang_up_are_told_apart() {
        let flood = |_| format!("HTTP/1.1 200 OK\r\n\r\n{}", "x".repeat(BODY_LIMIT + 1));
        assert!(matches!(exchange(&[], flood).await, Err(HttpError::TooLarge)));
        assert!(matches!(exchange(&[], |_| String::new()).await, Err(HttpError::Unanswered(_))));
    }

    #[test]
    fn a_bad_address_or_key_is_refused_without_being_repeated() {
        for address in ["ftp://127.0.0.1", "127.0.0.1:80", "http://me:hunter2@127.0.0.1"] {
            let error = Http::new(address, None).err().unwrap().to_string();
            assert!(error.starts_with("the address must") && !error.contains("hunter2"), "{error}");
        }
        let key = Credential { header: "x-key", prefix: "", secret: "hunter2\n".into() };
        let error = Http::new("http://127.0.0.1", Some(key)).err().unwrap().to_string();
        assert_eq!(error, "the key holds a control character");
    }
}
