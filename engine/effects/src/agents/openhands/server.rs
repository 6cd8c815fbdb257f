//! The routes of the Agent Server that the bridge uses. None of them exposes settings or secrets.

use std::path::Path;

use assize_core::text::list;
use assize_projections::account::FailureClass;
use serde_json::{Value, json};

use super::{Failure, Order};
use crate::agents::{items, text};
use crate::http::{Credential, Http, HttpError, Method, Response};

#[derive(Debug)]
pub enum Fault {
    /// Nothing listens at the address.
    Absent(String),
    /// A temporary error. The request may or may not have taken effect.
    Passing(String),
    Final(Failure),
}

pub struct Server {
    http: Http,
    url: String,
    conversation: String,
}

impl Fault {
    pub fn new(class: FailureClass, message: impl Into<String>) -> Self {
        Self::Final(Failure::new(class, message))
    }
}

impl Server {
    pub fn new(order: &Order) -> Result<Self, Failure> {
        let credential = order.api_key_env.as_ref().map(|name| match std::env::var(name) {
            Ok(secret) => Ok(Credential { header: "x-session-api-key", prefix: "", secret }),
            Err(_) => Err(Failure::new(FailureClass::Authentication, format!("{name} is not set"))),
        });
        let http = Http::new(&order.url, credential.transpose()?);
        let http = http.map_err(|error| Failure::new(FailureClass::Other, error.to_string()))?;
        Ok(Self { http, url: order.url.clone(), conversation: order.conversation() })
    }

    /// Fetches the conversation, or `None` if the server does not have it.
    pub async fn conversation(&self) -> Result<Option<Value>, Fault> {
        let response = self.get(&self.route(&[]), &[]).await?;
        if response.status == 404 { Ok(None) } else { self.read(&response).map(Some) }
    }

    pub async fn agent_profiles(&self) -> Result<Value, Fault> {
        self.read(&self.get(&["api", "agent-profiles"], &[]).await?)
    }

    /// The id of the agent profile whose name or id is `wanted`, or by default of the active one.
    pub async fn profile_id(&self, wanted: Option<&str>) -> Result<String, Fault> {
        let listing = self.agent_profiles().await?;
        let profiles = items(&listing["profiles"]);
        let id = match wanted {
            Some(name) => {
                let named = profiles.iter().find(|it| it["name"] == name || it["id"] == name);
                named.and_then(|profile| profile["id"].as_str())
            }
            None => listing["active_agent_profile_id"].as_str(),
        };
        id.map(Into::into).ok_or_else(|| {
            let names = list(profiles.iter().map(|profile| text(&profile["name"])), 12);
            let message = format!("the Agent Server has no such agent profile, only: {names}");
            Fault::new(FailureClass::UnknownModel, message)
        })
    }

    /// Whether the server says that it has no such directory. If told to work there, it would
    /// create an empty one.
    pub async fn lacks(&self, directory: &Path) -> Result<bool, Fault> {
        let query = [("path", &*directory.to_string_lossy()), ("limit", "1")];
        let response = self.get(&["api", "file", "search_subdirs"], &query).await?;
        Ok(response.json::<Value>().is_ok_and(|body| body["detail"] == "Directory not found"))
    }

    /// Creates the conversation, and is safe to repeat. It sends no first message, which the server
    /// would run at once.
    pub async fn create(&self, directory: &Path, profile: &str, ask: bool) -> Result<(), Fault> {
        let body = json!({
            "conversation_id": self.conversation,
            "workspace": { "working_dir": directory.to_string_lossy() },
            "agent_profile_id": profile,
            "confirmation_policy": { "kind": if ask { "AlwaysConfirm" } else { "NeverConfirm" } },
            "autotitle": false,
        });
        let response = self.post(&["api", "conversations"], &body).await?;
        let refusal = || format!("the Agent Server cannot launch it: {}", response.excerpt());
        match response.status.as_u16() {
            404 => Err(Fault::new(FailureClass::UnknownModel, refusal())),
            422 if response.body.contains("unresolved_profile_references") => {
                Err(Fault::new(FailureClass::UnknownModel, refusal()))
            }
            // The server answers 500 to a profile that names a tool that it lacks, for example.
            500 => Err(Fault::new(FailureClass::Other, refusal())),
            _ => self.read(&response).map(drop),
        }
    }

    /// The id of the user's message that holds `stamp`.
    pub async fn find_message(&self, stamp: &str) -> Result<Option<String>, Fault> {
        let page = self.search(&[("source", "user"), ("body", stamp), ("limit", "1")]).await?;
        Ok(items(&page["items"]).first().and_then(|event| event["id"].as_str()).map(Into::into))
    }

    /// One page of events, newest first.
    pub async fn latest_events(&self, page: Option<&str>) -> Result<Value, Fault> {
        let newest_first = ("sort_order", "TIMESTAMP_DESC");
        match page {
            None => self.search(&[newest_first, ("limit", "5")]).await,
            Some(page) => self.search(&[newest_first, ("limit", "20"), ("page_id", page)]).await,
        }
    }

    /// Stores a message and does not run it. The server keeps every copy that it is sent.
    pub async fn send(&self, message: &str) -> Result<(), Fault> {
        let content = [json!({ "type": "text", "text": message })];
        self.tell(&["events"], json!({ "role": "user", "content": content, "run": false })).await
    }

    /// Runs the agent, which approves any pending actions. Returns false if it is already running.
    pub async fn run(&self) -> Result<bool, Fault> {
        let response = self.post(&self.route(&["run"]), &json!({})).await?;
        if response.status == 409 { Ok(false) } else { self.read(&response).map(|_| true) }
    }

    pub async fn refuse_pending(&self, reason: &str) -> Result<(), Fault> {
        let body = json!({ "accept": false, "reason": reason });
        self.tell(&["events", "respond_to_confirmation"], body).await
    }

    pub async fn interrupt(&self) -> Result<(), Fault> {
        self.tell(&["interrupt"], json!({})).await
    }

    async fn search(&self, query: &[(&str, &str)]) -> Result<Value, Fault> {
        self.read(&self.get(&self.route(&["events", "search"]), query).await?)
    }

    async fn tell(&self, below: &[&str], body: Value) -> Result<(), Fault> {
        self.read(&self.post(&self.route(below), &body).await?).map(drop)
    }

    fn route<'a>(&'a self, below: &[&'a str]) -> Vec<&'a str> {
        [&["api", "conversations", &self.conversation], below].concat()
    }

    async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Response, Fault> {
        let request = self.http.request(Method::GET, path).query(query);
        self.http.send(request).await.map_err(|error| self.fault(&error))
    }

    async fn post(&self, path: &[&str], body: &Value) -> Result<Response, Fault> {
        let request = self.http.request(Method::POST, path).json(body);
        self.http.send(request).await.map_err(|error| self.fault(&error))
    }

    fn fault(&self, error: &HttpError) -> Fault {
        let message = format!("the Agent Server at {}: {error}", self.url);
        match error {
            HttpError::Unreachable(_) => Fault::Absent(message),
            HttpError::Unanswered(_) => Fault::Passing(message),
            HttpError::Unusable(_) | HttpError::TooLarge => {
                Fault::new(FailureClass::Other, message)
            }
        }
    }

    fn read(&self, response: &Response) -> Result<Value, Fault> {
        let message =
            || format!("the Agent Server at {} answered {}", self.url, response.excerpt());
        match response.status.as_u16() {
            200..300 => response.json().map_err(|_| Fault::new(FailureClass::Other, message())),
            401 | 403 => Err(Fault::new(FailureClass::Authentication, message())),
            // A 429 is about the server's own capacity, not about a provider's quota.
            408 | 429 | 500.. => Err(Fault::Passing(message())),
            _ => Err(Fault::new(FailureClass::Other, message())),
        }
    }
}
