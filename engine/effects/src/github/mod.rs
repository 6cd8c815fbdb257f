//! GitHub's REST API. Every write first looks whether it has been made already.

mod handoff;
mod model;
mod proposal;
mod review;
mod transport;
mod watch;

use assize_core::input::{Setback, SetbackKind};
use assize_projections::services;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

pub use self::model::PullRequest;
use self::transport::Transport;
use super::http::{Method, Url};
use super::service::{Outcome, header, unreadable};

pub struct GitHub {
    transport: Transport,
    login: OnceCell<String>,
}

/// The API of one repository.
#[derive(Clone, Copy)]
pub struct Api<'a> {
    github: &'a GitHub,
    pub name: &'a str,
    /// Whether reads carry an ETag. A look before a write never does.
    conditional: bool,
}

impl GitHub {
    pub fn new(settings: &services::GitHub) -> Outcome<Self> {
        let login = OnceCell::new_with(settings.login.clone());
        Ok(Self { transport: Transport::new(settings)?, login })
    }

    pub fn repository<'a>(&'a self, name: &'a str) -> Api<'a> {
        Api { github: self, name, conditional: false }
    }
}

impl<'a> Api<'a> {
    pub fn for_polling(self) -> Self {
        Self { conditional: true, ..self }
    }

    /// The account that the token acts as.
    pub async fn login(self) -> Outcome<&'a str> {
        let look_up = || async {
            let user: Value =
                self.read(self.github.transport.url(&["user"])).await.map_err(|it| {
                    let hint = "a GitHub App's token needs `github.login`, such as `my-app[bot]`";
                    let forbidden = it.kind == SetbackKind::Denied && it.message.contains("403");
                    if forbidden { it.kind.because(format!("{it}; {hint}")) } else { it }
                })?;
            serde_json::from_value(user["login"].clone()).map_err(unreadable)
        };
        self.github.login.get_or_try_init(look_up).await.map(String::as_str)
    }

    /// Refuses if GitHub shows that the token could not review or, with `push`, could not push. For
    /// a fine-grained token it shows only the account's rights. Gives the address to clone from.
    pub async fn check_rights(self, push: bool) -> Outcome<Option<String>> {
        let response =
            self.github.transport.exchange(Method::GET, self.url(""), None, None).await?;
        let repository: Value = response.json().map_err(unreadable)?;
        let scopes = header(&response, "x-oauth-scopes");
        let has = |scope| scopes.is_none_or(|all| all.split(',').any(|it| it.trim() == scope));
        let (name, right) = (self.name, if push { "push" } else { "pull" });
        let lack = if repository["archived"] == true {
            format!("{name} is archived, and takes no writes")
        } else if !(has("repo") || (has("public_repo") && repository["private"] != true)) {
            format!("the token lacks the `repo` scope, which writing to {name} needs")
        } else if repository["permissions"][right] == false {
            format!("the token's account lacks the `{right}` permission on {name}")
        } else {
            return Ok(repository["clone_url"].as_str().map(Into::into));
        };
        Err(SetbackKind::Denied.because(lack))
    }

    pub async fn pull_request(self, number: u64) -> Outcome<PullRequest> {
        self.get(&format!("pulls/{number}")).await
    }

    fn url(self, path: &str) -> Url {
        let parts = ["repos"].into_iter().chain(self.name.split('/')).chain(path.split('/'));
        self.github.transport.url(&Vec::from_iter(parts.filter(|part| !part.is_empty())))
    }

    fn url_with(self, path: &str, query: &[(&str, &str)]) -> Url {
        let mut url = self.url(path);
        url.query_pairs_mut().extend_pairs(query);
        url
    }

    async fn get<T: DeserializeOwned>(self, path: &str) -> Outcome<T> {
        self.read(self.url(path)).await
    }

    async fn read<T: DeserializeOwned>(self, url: Url) -> Outcome<T> {
        let page = self.github.transport.page(url, self.conditional).await?;
        T::deserialize(&*page.body).map_err(unreadable)
    }

    async fn list<T: DeserializeOwned>(self, path: &str) -> Outcome<Vec<T>> {
        self.list_at(self.url(path), None).await
    }

    /// Every page. `field` holds the list, if the answer is an object.
    async fn list_at<T: DeserializeOwned>(self, url: Url, field: Option<&str>) -> Outcome<Vec<T>> {
        let mut all = Vec::new();
        for page in self.github.transport.pages(url, self.conditional).await? {
            let items = field.map_or(&*page, |field| &page[field]);
            all.extend(Vec::<T>::deserialize(items).map_err(unreadable)?);
        }
        Ok(all)
    }

    async fn write(self, method: Method, url: Url, body: Option<Value>) -> Outcome<Value> {
        let response = self.github.transport.exchange(method, url, body.as_ref(), None).await?;
        Ok(response.json().unwrap_or_default())
    }

    async fn post(self, path: &str, body: Value) -> Outcome<Value> {
        self.write(Method::POST, self.url(path), Some(body)).await
    }
}

/// `None` for a thing that is not there.
fn optional<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Err(Setback { kind: SetbackKind::Missing, .. }) => Ok(None),
        other => other.map(Some),
    }
}
