//! Slack's Web API. It answers most failures with a 200, and has no idempotency key, so each of our
//! messages carries an id in its metadata.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use assize_core::input::{Setback, SetbackKind};
use assize_projections::event::{MessageId, Receipt, Thread};
use assize_projections::services;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::http::{Http, Method, Response};
use super::now_ms;
use super::service::{
    DEFAULT_REST_MS, Outcome, Pace, connect, header, rate_limited, retry_after_ms, unreadable,
};

const PAGE_SIZE: &str = "200";
const MOST_PAGES: usize = 500;
/// After some of these a write may have happened all the same.
const PASSING: [&str; 5] = [
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
    "team_added_to_org",
];
/// A message that a person wrote may have one of these subtypes. The others are Slack's notices.
const BY_PEOPLE: [&str; 2] = ["thread_broadcast", "file_share"];

pub struct Slack {
    http: Http,
    token_env: String,
    user: OnceCell<String>,
    pace: Pace,
    /// Until when each method is left alone. Slack counts them apart.
    resting: Mutex<BTreeMap<&'static str, u64>>,
}

#[derive(Debug, Deserialize)]
pub struct Post {
    pub ts: MessageId,
    pub thread_ts: Option<MessageId>,
    #[serde(default)]
    pub user: String,
    #[serde(default)]
    pub text: String,
    bot_id: Option<String>,
    subtype: Option<String>,
    #[serde(default)]
    metadata: Value,
}

impl Post {
    pub fn is_by_a_person(&self, own_user: &str) -> bool {
        let is_speech = self.subtype.as_deref().is_none_or(|it| BY_PEOPLE.contains(&it));
        is_speech && self.bot_id.is_none() && self.user != own_user
    }

    /// As its author typed it.
    pub fn plain(text: &str) -> String {
        text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
    }
}

impl Slack {
    pub fn new(settings: &services::Slack) -> Outcome<Self> {
        Ok(Self {
            http: connect(&settings.api_url, &settings.token_env)?,
            token_env: settings.token_env.clone(),
            user: OnceCell::new(),
            pace: Pace::default(),
            resting: Mutex::default(),
        })
    }

    /// Our own user's id. It refuses a token that could hear a request and not answer it.
    pub async fn user(&self) -> Outcome<&str> {
        let look_up = || async {
            let (response, answer) = self.call("auth.test", &[], Some(json!({}))).await?;
            let scopes = header(&response, "x-oauth-scopes");
            if scopes.is_some_and(|all| all.split(',').all(|scope| scope.trim() != "chat:write")) {
                return Err(self.lacks("chat:write"));
            }
            String::deserialize(&answer["user_id"]).map_err(unreadable)
        };
        self.user.get_or_try_init(look_up).await.map(String::as_str)
    }

    /// The channel's messages after `oldest`, oldest first. If any page fails, there are none.
    pub async fn history(&self, channel: &str, oldest: &MessageId) -> Outcome<Vec<Post>> {
        let mut posts = self
            .list("conversations.history", &[("channel", channel), ("oldest", &oldest.0)])
            .await?;
        posts.retain(|post| post.ts > *oldest);
        Ok(posts)
    }

    /// A whole thread, from its first message on.
    pub async fn replies(&self, channel: &str, root: &MessageId) -> Outcome<Vec<Post>> {
        let query = [("channel", channel), ("ts", &root.0), ("include_all_metadata", "true")];
        self.list("conversations.replies", &query).await
    }

    pub async fn react(&self, thread: &Thread, message: &MessageId) -> Outcome<Receipt> {
        let body = json!({ "channel": thread.channel, "timestamp": message, "name": "eyes" });
        match self.call("reactions.add", &[], Some(body)).await {
            Err(setback) if setback.message.contains("already_reacted") => Ok(Receipt::Done),
            Err(Setback { kind, message, .. }) if kind.needs_a_person() => {
                Ok(Receipt::Skipped { reason: message })
            }
            other => other.map(|_| Receipt::Done),
        }
    }

    pub async fn reply(&self, thread: &Thread, id: &str, text: &str) -> Outcome<Receipt> {
        let posts = self.replies(&thread.channel, &thread.root).await?;
        if posts.iter().all(|post| post.metadata["event_payload"]["id"] != id) {
            let body = json!({
                "channel": thread.channel,
                "thread_ts": thread.root,
                "markdown_text": text,
                "unfurl_links": false,
                "unfurl_media": false,
                "metadata": { "event_type": "assize_reply", "event_payload": { "id": id } },
            });
            self.pace.await_turn().await;
            self.call("chat.postMessage", &[], Some(body)).await?;
        }
        Ok(Receipt::Done)
    }

    async fn list(&self, method: &'static str, query: &[(&str, &str)]) -> Outcome<Vec<Post>> {
        let (mut posts, mut cursor) = (Vec::<Post>::new(), String::new());
        for _ in 0..MOST_PAGES {
            let mut query = [query, &[("limit", PAGE_SIZE)]].concat();
            query.extend((!cursor.is_empty()).then_some(("cursor", cursor.as_str())));
            let (_, page) = match self.call(method, &query, None).await {
                // To start over would meet the same limit at the same page, for ever.
                Err(Setback { kind: SetbackKind::RateLimited { until_ms }, .. })
                    if !cursor.is_empty() =>
                {
                    let rest_ms = until_ms.saturating_sub(now_ms()).min(2 * DEFAULT_REST_MS);
                    tokio::time::sleep(std::time::Duration::from_millis(rest_ms)).await;
                    continue;
                }
                other => other?,
            };
            posts.extend(Vec::deserialize(&page["messages"]).map_err(unreadable)?);
            cursor = page["response_metadata"]["next_cursor"].as_str().unwrap_or_default().into();
            if cursor.is_empty() {
                posts.sort_by(|a, b| a.ts.cmp(&b.ts));
                posts.dedup_by(|a, b| a.ts == b.ts);
                return Ok(posts);
            }
        }
        Err(SetbackKind::Refused
            .because(format!("{method} is over the limit of {MOST_PAGES} pages")))
    }

    async fn call(
        &self,
        method: &'static str,
        query: &[(&str, &str)],
        body: Option<Value>,
    ) -> Outcome<(Response, Value)> {
        if let Some(until_ms) = self.resting().get(method).filter(|until_ms| now_ms() < **until_ms)
        {
            return Err(rate_limited(*until_ms));
        }
        let request = match body {
            Some(body) => {
                let request = self.http.request(Method::POST, &[method]);
                request.header("content-type", "application/json; charset=utf-8").json(&body)
            }
            None => self.http.request(Method::GET, &[method]).query(query),
        };
        let response = self.http.send(request).await?;
        let answer: Value = response.json().unwrap_or_default();
        let error = answer["error"].as_str();
        if response.status == 429 || matches!(error, Some("ratelimited" | "rate_limited")) {
            let until_ms = retry_after_ms(&response).unwrap_or(now_ms() + DEFAULT_REST_MS);
            self.resting().insert(method, until_ms);
            return Err(rate_limited(until_ms));
        }
        Err(match error {
            _ if answer["ok"] == true => return Ok((response, answer)),
            None => SetbackKind::Passing.because(format!("{method} gave {}", response.excerpt())),
            Some("missing_scope") => self.lacks(answer["needed"].as_str().unwrap_or(method)),
            Some(error @ ("not_in_channel" | "channel_not_found")) => SetbackKind::Missing.because(
                format!("{method} gave {error}; check the channel's id, and invite the app to it"),
            ),
            Some(error) if PASSING.contains(&error) => {
                SetbackKind::Passing.because(format!("{method} gave {error}"))
            }
            Some(error) => SetbackKind::Refused
                .because(format!("{method} gave {error}, with the token in {}", self.token_env)),
        })
    }

    fn resting(&self) -> MutexGuard<'_, BTreeMap<&'static str, u64>> {
        self.resting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lacks(&self, scope: &str) -> Setback {
        SetbackKind::Denied.because(format!(
            "the token in {} lacks the scope `{scope}`; add it, and install the app again",
            self.token_env
        ))
    }
}
