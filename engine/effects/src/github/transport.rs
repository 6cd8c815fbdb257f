//! One exchange with GitHub: its rate limits, redirects, pages and ETags.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use assize_core::input::{Setback, SetbackKind};
use assize_host::clock::now_ms;
use assize_projections::services;
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::http::{Http, Method, Response, Url};
use crate::service::{
    DEFAULT_REST_MS, Outcome, Pace, connect, header, rate_limited, retry_after_ms, unreadable,
};

const PAGE_SIZE: usize = 100;
const MOST_PAGES: usize = 100;
const MOST_REDIRECTS: usize = 3;
/// Far below GitHub's limit, yet one request that hangs holds up no other.
const REQUESTS_AT_ONCE: usize = 4;
const CACHE_LIMIT: usize = 32 << 20;

pub struct Transport {
    http: Http,
    token_env: String,
    places: Semaphore,
    pace: Pace,
    /// Nothing is sent before this time.
    rest_until_ms: AtomicU64,
    /// How many times in a row a limit has named no time.
    rests: AtomicU64,
    cache: Mutex<Cache>,
}

#[derive(Clone)]
pub struct Page {
    pub body: Arc<Value>,
    next: Option<Url>,
}

#[derive(Default)]
struct Cache {
    pages: BTreeMap<Url, (String, Page)>,
    /// Of all that has gone in since it was last emptied.
    bytes: usize,
}

impl Transport {
    pub fn new(settings: &services::GitHub) -> Outcome<Self> {
        Ok(Self {
            http: connect(&settings.api_url, &settings.token_env)?,
            token_env: settings.token_env.clone(),
            places: Semaphore::new(REQUESTS_AT_ONCE),
            pace: Pace::default(),
            rest_until_ms: AtomicU64::new(0),
            rests: AtomicU64::new(0),
            cache: Mutex::default(),
        })
    }

    pub fn url(&self, path: &[&str]) -> Url {
        self.http.url(path)
    }

    pub async fn pages(&self, mut url: Url, conditional: bool) -> Outcome<Vec<Arc<Value>>> {
        url.query_pairs_mut().append_pair("per_page", &PAGE_SIZE.to_string());
        let mut pages = Vec::new();
        while pages.len() < MOST_PAGES {
            let Page { body, next } = self.page(url, conditional).await?;
            pages.push(body);
            let Some(next) = next else { return Ok(pages) };
            url = next;
        }
        Err(SetbackKind::Refused.because(format!("a list is over the limit of {MOST_PAGES} pages")))
    }

    pub async fn page(&self, url: Url, conditional: bool) -> Outcome<Page> {
        let known = self.cache().pages.get(&url).filter(|_| conditional).cloned();
        let etag = known.as_ref().map(|(etag, _)| etag.as_str());
        let response = self.exchange(Method::GET, url.clone(), None, etag).await?;
        let next = next_page(&response);
        if let Some((_, page)) = known.filter(|_| response.status == 304) {
            return Ok(Page { next: next.or(page.next), ..page });
        }
        let page = Page { body: Arc::new(response.json().map_err(unreadable)?), next };
        // A last page that is full keeps its ETag when another comes after it.
        let may_grow = page.next.is_none() && page.body.get(PAGE_SIZE - 1).is_some();
        if let Some(etag) = header(&response, "etag").filter(|_| conditional && !may_grow) {
            let mut cache = self.cache();
            if cache.bytes > CACHE_LIMIT {
                *cache = Cache::default();
            }
            cache.bytes += response.body.len();
            cache.pages.insert(url, (etag.into(), page.clone()));
        }
        Ok(page)
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives only a success, or a 304.
    pub async fn exchange(
        &self,
        method: Method,
        mut url: Url,
        body: Option<&Value>,
        etag: Option<&str>,
    ) -> Outcome<Response> {
        if method != Method::GET {
            self.pace.await_turn().await;
        }
        let _place = self.places.acquire().await;
        for _ in 0..=MOST_REDIRECTS {
            let rest_until_ms = self.rest_until_ms.load(Ordering::Relaxed);
            if now_ms() < rest_until_ms {
                return Err(rate_limited(rest_until_ms));
            }
            let mut request = self.http.request_to(method.clone(), url.clone())?;
            request = request.header("accept", "application/vnd.github+json");
            request = request.header("x-github-api-version", "2022-11-28");
            request = etag.into_iter().fold(request, |it, etag| it.header("if-none-match", etag));
            let response =
                self.http.send(body.into_iter().fold(request, |it, body| it.json(body))).await?;
            let moved = header(&response, "location").and_then(|to| url.join(to).ok());
            match (response.status.as_u16(), moved) {
                (301 | 302 | 307, Some(to)) => url = to,
                _ => return self.judge(&method, &url, response),
            }
        }
        Err(SetbackKind::Refused.because("GitHub keeps redirecting"))
    }

    fn judge(&self, method: &Method, url: &Url, response: Response) -> Outcome<Response> {
        let reset = header(&response, "x-ratelimit-reset").and_then(|it| it.parse::<u64>().ok());
        let spent = header(&response, "x-ratelimit-remaining") == Some("0");
        let reset_ms = reset.filter(|_| spent).map(|seconds| seconds.saturating_mul(1000));
        let status = response.status.as_u16();
        if response.status.is_success() || status == 304 {
            self.rests.store(0, Ordering::Relaxed);
            self.rest_until_ms.fetch_max(reset_ms.unwrap_or(0), Ordering::Relaxed);
            return Ok(response);
        }
        let named_ms = retry_after_ms(&response).or(reset_ms);
        let says_so = response.body.to_lowercase().contains("rate limit");
        if status == 429 || (status == 403 && (named_ms.is_some() || says_so)) {
            let until_ms = named_ms.unwrap_or_else(|| {
                now_ms() + (DEFAULT_REST_MS << self.rests.fetch_add(1, Ordering::Relaxed).min(5))
            });
            self.rest_until_ms.fetch_max(until_ms, Ordering::Relaxed);
            return Err(rate_limited(until_ms));
        }
        Err(self.refusal(method, url, &response))
    }

    fn refusal(&self, method: &Method, url: &Url, response: &Response) -> Setback {
        let what = format!("{method} {} gave {}", url.path(), response.excerpt());
        let token = &self.token_env;
        let right = header(response, "x-accepted-github-permissions");
        let right = right.map_or_else(|| right_for(method, url.path()), Into::into);
        match response.status.as_u16() {
            401 => {
                SetbackKind::Denied.because(format!("the token in {token} is not accepted: {what}"))
            }
            403 => SetbackKind::Denied
                .because(format!("the token in {token} lacks the permission `{right}`: {what}")),
            404 | 410 => SetbackKind::Missing.because(format!(
                "it does not exist, or the token in {token} lacks the permission `{right}`: {what}"
            )),
            400..=499 if response.status != 408 => SetbackKind::Refused.because(what),
            _ => SetbackKind::Passing.because(what),
        }
    }
}

/// In the form of `X-Accepted-GitHub-Permissions`, which only some tokens are sent.
fn right_for(method: &Method, path: &str) -> String {
    let subject = match path.rsplit('/').next() {
        Some("check-runs") => "checks",
        Some("status") => "statuses",
        Some("commits") => "contents",
        _ if path.contains("/pulls") || path.contains("/issues") => "pull_requests",
        _ => "metadata",
    };
    format!("{subject}={}", if method == Method::GET { "read" } else { "write" })
}

fn next_page(response: &Response) -> Option<Url> {
    let mut links = header(response, "link")?.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, rest)| rest.contains("rel=\"next\""))?.0.parse().ok()
}
