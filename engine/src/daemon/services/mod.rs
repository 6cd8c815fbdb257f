//! The daemon's side of GitHub and Slack: their clients, the errands, and the two polls.

mod errands;
mod github;
mod review;
mod slack;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use assize_core::input::{News, Observation, SetbackKind, Sighting};
use assize_effects::github::GitHub;
use assize_effects::service::Outcome;
use assize_effects::slack::Slack;
use assize_projections::config::Config;
use assize_projections::{Json, State};
use tokio::sync::Notify;

pub use self::errands::run_errand;
pub use self::github::poll_github;
pub use self::review::review_command;
pub use self::slack::poll_slack;
use super::Daemon;

/// Each client lasts until its address, token or login changes, and with it what it knows of limits.
#[derive(Default)]
pub struct Clients {
    github: Kept<GitHub>,
    slack: Kept<Slack>,
    /// A hint to poll sooner.
    pub github_has_news: Notify,
}

type Kept<T> = Mutex<Option<([String; 3], Arc<T>)>>;

impl Clients {
    fn github(&self, config: &Config) -> Outcome<Arc<GitHub>> {
        let it = config.github.as_ref().ok_or_else(|| unconfigured("github"))?;
        let key = [it.api_url.clone(), it.token_env.clone(), it.login.clone().unwrap_or_default()];
        keep(&self.github, key, || GitHub::new(it))
    }

    fn slack(&self, config: &Config) -> Outcome<Arc<Slack>> {
        let it = config.slack.as_ref().ok_or_else(|| unconfigured("slack"))?;
        keep(&self.slack, [it.api_url.clone(), it.token_env.clone(), String::new()], || {
            Slack::new(it)
        })
    }
}

fn unconfigured(key: &str) -> assize_core::input::Setback {
    SetbackKind::Denied
        .because(format!("config.yaml has no `{key}`; `assize template config` shows it"))
}

fn keep<T>(kept: &Kept<T>, key: [String; 3], make: impl FnOnce() -> Outcome<T>) -> Outcome<Arc<T>> {
    let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, client)) = kept.as_ref().filter(|(known, _)| *known == key) {
        return Ok(Arc::clone(client));
    }
    Ok(Arc::clone(&kept.insert((key, Arc::new(make()?))).1))
}

impl Daemon {
    async fn tell(&self, news: News) {
        self.writer.observe(Observation::Heard(Json::new(news))).await;
    }

    /// Takes our secrets out of the author's words, before a snapshot can enter the log.
    fn redact_snapshot(&self, mut seen: Sighting) -> Sighting {
        (seen.title, seen.description) = (self.redact(&seen.title), self.redact(&seen.description));
        seen
    }

    /// Records how a poll of `subject` went, if that is news. What passes by itself is only traced.
    async fn report_poll(&self, subject: &str, outcome: Outcome<()>) {
        let problem = match outcome {
            Ok(()) => None,
            Err(setback) => {
                let error = self.redact(&setback.message);
                tracing::warn!(subject, error, "a poll failed");
                if !setback.kind.needs_a_person() {
                    return;
                }
                Some(error)
            }
        };
        // What follows our own words is the service's, and may differ each time.
        let gist =
            |it: Option<&String>| it.and_then(|text| text.split(": ").next()).map(String::from);
        if gist(self.state().errands.problems.get(subject)) != gist(problem.as_ref()) {
            self.tell(News::ServiceChecked { subject: subject.into(), problem }).await;
        }
    }

    /// Waits for the next poll, or for the config to change from `polled`.
    async fn rest(&self, ms: u64, polled: &Arc<Config>) {
        let changed =
            |state: &State| state.settings.config().is_some_and(|it| !Arc::ptr_eq(it, polled));
        self.writer.wait_until(Duration::from_millis(ms), changed).await;
    }
}
