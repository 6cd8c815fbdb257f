//! An Agent Server on loopback, with the habits of the real one that a client must allow for: it
//! keeps every copy of a message, shows the old status once after `run`, and takes `run` as approval.
//!
//! Its agent follows a script, one act for each look at a running conversation.

use std::collections::{BTreeMap, VecDeque};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::loopback::Request;
use crate::world::{World, text};

pub const KEY: &str = "made-up-session-key";
pub const PROFILE: &str = "11111111-2222-4333-8444-555555555555";

#[derive(Clone, PartialEq)]
pub enum Act {
    Shell(&'static str),
    Say(&'static str),
    /// A `code`, and the `kind` of its classification.
    Fail(&'static str, &'static str),
    /// Stays `running` until the test takes this off the script.
    Hang,
    /// The server is killed, hangs up on a few requests, and is back.
    Crash,
}

#[derive(Default)]
pub struct Conversation {
    pub status: &'static str,
    pub events: Vec<Value>,
    request: Value,
    starting: bool,
    pending: Option<&'static str>,
    model_calls: u64,
}

#[derive(Default)]
pub struct State {
    pub script: VecDeque<Act>,
    pub conversations: BTreeMap<String, Conversation>,
    /// Their methods and paths, in order.
    pub requests: Vec<String>,
    pub is_acp: bool,
    pub sees_no_files: bool,
    /// So many messages are stored and get no reply.
    pub sends_to_cut_off: u32,
    /// So many requests to run find the server full.
    pub runs_to_turn_away: u32,
    requests_to_drop: u32,
    environment: Vec<(String, String)>,
}

pub struct Fake {
    pub url: String,
    state: Arc<Mutex<State>>,
}

type Query = BTreeMap<String, String>;
/// `None` hangs up.
type Reply = Option<(u16, Value)>;

impl Fake {
    pub fn start(world: &World, script: &[Act]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (script, environment) = (script.to_vec().into(), world.environment.clone());
        let state = Arc::new(Mutex::new(State { script, environment, ..State::default() }));
        let shared = Arc::clone(&state);
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|s| _ = serve(&shared, s))
        });
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// What each conversation was sent, the busiest first.
    pub fn messages(&self) -> Vec<Vec<String>> {
        let sent = |conversation: &Conversation| {
            let messages = conversation.events.iter().filter(|event| event["source"] == "user");
            messages.map(|event| text(&event["llm_message"]["content"][0]["text"]).into()).collect()
        };
        let mut all: Vec<Vec<String>> = self.state().conversations.values().map(sent).collect();
        all.sort_by_key(|messages| std::cmp::Reverse(messages.len()));
        all
    }
}

fn serve(state: &Mutex<State>, mut stream: TcpStream) -> Option<()> {
    let request = Request::read(&stream)?;
    let mut state = state.lock().unwrap();
    state.requests.push(format!("{} {}", request.method, request.path));
    assert_eq!(request.header("x-expose-secrets"), None);
    let (status, reply) = match request.header("x-session-api-key") {
        Some(KEY) => state.answer(&request.path, &request.query, request.body.clone())?,
        _ => (401, json!({ "detail": "Unauthorized" })),
    };
    write!(stream, "HTTP/1.1 {status} \r\nconnection: close\r\n\r\n{reply}").ok()
}

fn use_up(count: &mut u32) -> bool {
    std::mem::replace(count, count.saturating_sub(1)) > 0
}

impl State {
    fn answer(&mut self, path: &str, query: &Query, body: Value) -> Reply {
        if use_up(&mut self.requests_to_drop) {
            return None;
        }
        let missing = |detail| Some((404, json!({ "detail": detail })));
        match &path.split('/').skip(2).collect::<Vec<_>>()[..] {
            ["agent-profiles"] => {
                let profile = json!({ "id": PROFILE, "name": "coder", "revision": 0, "llm_profile_ref": "fast" });
                Some((200, json!({ "profiles": [profile], "active_agent_profile_id": PROFILE })))
            }
            ["file", _] if self.sees_no_files || !Path::new(&query["path"]).is_dir() => {
                missing("Directory not found")
            }
            ["file", _] => Some((200, json!({ "items": [] }))),
            ["conversations"] if body["agent_profile_id"] != PROFILE => missing("No such profile"),
            ["conversations"] => {
                let id = text(&body["conversation_id"]).into();
                let new = Conversation { status: "idle", request: body, ..Conversation::default() };
                self.conversations.entry(id).or_insert(new);
                Some((201, json!({})))
            }
            ["conversations", id, below @ ..] if self.conversations.contains_key(*id) => {
                let mut conversation = self.conversations.remove(*id)?;
                let reply = self.answer_for(&mut conversation, below, query, body);
                self.conversations.insert((*id).into(), conversation);
                reply
            }
            _ => missing("Not Found"),
        }
    }

    fn answer_for(
        &mut self,
        it: &mut Conversation,
        below: &[&str],
        query: &Query,
        body: Value,
    ) -> Reply {
        match below {
            [] => {
                let info = it.info(self.is_acp);
                self.work(it);
                return Some((200, info));
            }
            ["events", "search"] => return Some((200, it.search(query))),
            ["events"] => {
                it.record(json!({ "kind": "MessageEvent", "source": "user", "llm_message": body }));
                if use_up(&mut self.sends_to_cut_off) {
                    return None;
                }
            }
            ["events", "respond_to_confirmation"] if it.pending.take().is_some() => {
                it.status = "idle";
                it.record(
                    json!({ "kind": "UserRejectObservation", "rejection_reason": body["reason"] }),
                );
            }
            ["run"] if it.starting || it.status == "running" => return Some((409, json!({}))),
            ["run"] if use_up(&mut self.runs_to_turn_away) => return Some((429, json!({}))),
            ["run"] => it.starting = true,
            ["interrupt"] if it.starting || it.status == "running" => {
                (it.starting, it.status) = (false, "paused");
            }
            _ => {}
        }
        Some((200, json!({ "success": true })))
    }

    fn work(&mut self, it: &mut Conversation) {
        let was_running = it.status == "running";
        if std::mem::take(&mut it.starting) {
            it.status = "running";
        }
        if !was_running {
            return;
        }
        if let Some(command) = it.pending.take() {
            let mut shell = Command::new("sh");
            shell.args(["-c", command]).env_clear().envs(self.environment.iter().cloned());
            let output = shell.current_dir(text(&it.request["workspace"]["working_dir"])).output();
            let content = [json!({ "text": String::from_utf8_lossy(&output.unwrap().stdout) })];
            it.record(json!({ "kind": "ObservationEvent", "observation": { "content": content } }));
        } else if self.script.front() != Some(&Act::Hang)
            && let Some(act) = self.script.pop_front()
        {
            self.perform(it, act);
        }
    }

    fn perform(&mut self, it: &mut Conversation, act: Act) {
        it.model_calls += u64::from(matches!(act, Act::Shell(_) | Act::Say(_)));
        match act {
            Act::Shell(command) => {
                let action = json!({ "command": command });
                it.record(
                    json!({ "kind": "ActionEvent", "tool_name": "terminal", "action": action }),
                );
                it.pending = Some(command);
                if it.request["confirmation_policy"]["kind"] == "AlwaysConfirm" && !self.is_acp {
                    it.status = "waiting_for_confirmation";
                }
            }
            Act::Say(words) => {
                let message = json!({ "content": [{ "text": words }] });
                it.record(
                    json!({ "kind": "MessageEvent", "source": "agent", "llm_message": message }),
                );
                it.status = "finished";
            }
            Act::Fail(code, kind) => {
                let class = json!({ "kind": kind });
                it.record(json!({ "kind": "ConversationErrorEvent", "code": code, "classification": class }));
                it.status = "error";
            }
            Act::Crash => (it.status, self.requests_to_drop) = ("error", 3),
            Act::Hang => {}
        }
    }
}

impl Conversation {
    /// With enough bookkeeping after it to push it off the first page.
    fn record(&mut self, event: Value) {
        let filler = json!({ "kind": "ConversationStateUpdateEvent", "source": "environment" });
        for mut event in [event].into_iter().chain(vec![filler; 6]) {
            event["id"] = format!("event-{}", self.events.len()).into();
            self.events.push(event);
        }
    }

    fn info(&self, is_acp: bool) -> Value {
        let calls = self.model_calls;
        let tokens = json!({ "prompt_tokens": 100 * calls, "completion_tokens": 20 * calls });
        let meter =
            json!({ "accumulated_cost": 0.25 * calls as f64, "accumulated_token_usage": tokens });
        let (kind, model) =
            if is_acp { ("ACPAgent", "acp-managed") } else { ("Agent", "openai/m") };
        json!({
            "execution_status": self.status,
            "workspace": self.request["workspace"],
            "confirmation_policy": self.request["confirmation_policy"],
            "agent": { "kind": kind, "llm": { "model": model } },
            "current_model_id": (is_acp && calls > 0).then_some("acp-model"),
            "launched_agent_profile": { "agent_profile_id": PROFILE, "revision": 0 },
            "stats": { "usage_to_metrics": { "default": meter } },
        })
    }

    fn search(&self, query: &Query) -> Value {
        let mut events: Vec<&Value> = self.events.iter().collect();
        if query.get("sort_order").is_some_and(|order| order == "TIMESTAMP_DESC") {
            events.reverse();
        }
        let page = query.get("page_id");
        let mut found = (events.into_iter())
            .skip_while(|event| page.is_some_and(|page| event["id"] != **page))
            .filter(|event| query.get("source").is_none_or(|source| event["source"] == **source))
            .filter(|event| query.get("body").is_none_or(|body| event.to_string().contains(body)));
        let items: Vec<_> = found.by_ref().take(query["limit"].parse().unwrap()).collect();
        json!({ "items": items, "next_page_id": found.next().map(|event| &event["id"]) })
    }
}
