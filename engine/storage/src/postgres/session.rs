//! One connection to the database, made again whenever it is lost.

use std::error::Error;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tokio_postgres::error::Severity;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, Client, Config, Row, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::LogError;

/// How long the database has for one answer, and a second more for each mebibyte sent.
const PATIENCE: Duration = Duration::from_secs(10);

/// The settings for a new connection. The second statement overrides the one setting under which an
/// acknowledged commit can be lost.
const PREPARE: &str = "
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off';
    SET idle_in_transaction_session_timeout = '30s'";

/// The runtime whose thread reads every connection, so a notification or a hang-up is seen at once.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
    runtime.expect("a thread can be started")
});

/// Where the database is. It has no `Debug` and no `Display`, since it may hold a password.
#[derive(Clone)]
pub struct Address {
    config: Config,
    tls: MakeRustlsConnect,
}

impl Address {
    /// Reads a URL, or libpq's `key=value` form. The error quotes none of it.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds quickly")]
    pub fn parse(text: &str) -> Result<Self, LogError> {
        // Certificates are always verified in full here, and the library rejects `verify-full`.
        let text = text.trim().replace("sslmode=verify-full", "sslmode=require");
        let mut config: Config = text.parse().map_err(|_| LogError::NotAnAddress)?;
        if config.get_application_name().is_none() {
            config.application_name("assize");
        }
        let _ = rustls::crypto::ring::default_provider().install_default();
        let tls = MakeRustlsConnect::with_native_certs().map(|(tls, _)| tls).unwrap_or_else(|_| {
            let nobody = rustls::RootCertStore::empty();
            let builder = rustls::ClientConfig::builder().with_root_certificates(nobody);
            MakeRustlsConnect::new(builder.with_no_client_auth())
        });
        Ok(Self { config, tls })
    }
}

pub(super) enum Failure {
    /// The statement had no effect.
    Refused(String),
    /// The statement was sent and no answer came, so it may have taken effect.
    Unanswered(String),
}

impl From<Failure> for LogError {
    fn from(failure: Failure) -> Self {
        Self::Database(failure.cause())
    }
}

pub(super) struct Session {
    address: Address,
    /// The open connection, and the task that reads from it.
    client: Option<(Client, tokio::task::AbortHandle)>,
    /// Our own payload, and whom to wake for any other notification or for a hang-up.
    listener: Option<(String, Arc<Notify>)>,
}

impl Session {
    pub fn new(address: &Address, listener: Option<(String, Arc<Notify>)>) -> Self {
        Self { address: address.clone(), client: None, listener }
    }

    /// Runs `sql` as one transaction, and returns the number of rows in its result.
    ///
    /// The SQL is sent as one message, which the server reads whole and commits without waiting for
    /// us. So a node that freezes at any point holds no lock. With parameters there would be a
    /// second message, and a row would stay locked until that came.
    pub fn execute(&mut self, sql: &str) -> Result<usize, Failure> {
        let patience = PATIENCE + Duration::from_secs(sql.len() as u64 >> 20);
        let messages = self.ask(patience, async |client| client.simple_query(sql).await)?;
        Ok(messages.iter().filter(|it| matches!(it, SimpleQueryMessage::Row(_))).count())
    }

    pub fn query(
        &mut self,
        sql: &str,
        values: &[(&(dyn ToSql + Sync), Type)],
    ) -> Result<Vec<Row>, Failure> {
        self.ask(PATIENCE, async |client| client.query_typed(sql, values).await)
    }

    /// Like `query`, with one parameter and more time, for an answer that may be long.
    pub fn fetch(&mut self, sql: &str, after: i64) -> Result<Vec<Row>, Failure> {
        self.ask(6 * PATIENCE, async |client| {
            client.query_typed(sql, &[(&after, Type::INT8)]).await
        })
    }

    fn ask<T>(
        &mut self,
        patience: Duration,
        question: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Failure> {
        RUNTIME.block_on(async {
            let (client, reader) = match self.client.take().filter(|(it, _)| !it.is_closed()) {
                Some(connection) => connection,
                None => within(PATIENCE, self.connect())
                    .await
                    .map_err(|it| Failure::Refused(it.cause()))?,
            };
            let answer = within(patience, question(&client)).await;
            match answer {
                Err(Failure::Unanswered(_)) => reader.abort(),
                _ => self.client = Some((client, reader)),
            }
            answer
        })
    }

    async fn connect(&self) -> Result<(Client, tokio::task::AbortHandle), tokio_postgres::Error> {
        let (client, mut connection) =
            self.address.config.connect(self.address.tls.clone()).await?;
        let listener = self.listener.clone();
        let listen = if listener.is_some() { "; LISTEN assize_log" } else { "" };
        let reader = tokio::spawn(async move {
            let wake = |payload: &str| {
                listener
                    .iter()
                    .filter(|(own, _)| own != payload)
                    .for_each(|(_, it)| it.notify_one());
            };
            while let Some(Ok(message)) =
                std::future::poll_fn(|cx| connection.poll_message(cx)).await
            {
                if let AsyncMessage::Notification(notification) = message {
                    wake(notification.payload());
                }
            }
            drop(connection);
            wake("");
        });
        client.batch_execute(&format!("{PREPARE}{listen}")).await?;
        Ok((client, reader.abort_handle()))
    }
}

impl Failure {
    pub fn cause(self) -> String {
        let (Self::Refused(cause) | Self::Unanswered(cause)) = self;
        cause
    }
}

async fn within<T>(
    patience: Duration,
    work: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, Failure> {
    let silence = |_| Failure::Unanswered(format!("no answer within {}s", patience.as_secs()));
    tokio::time::timeout(patience, work).await.map_err(silence)?.map_err(|error| {
        match error.as_db_error() {
            // A more severe error ends the session, which can happen just after a commit.
            Some(said) if said.parsed_severity() == Some(Severity::Error) => {
                Failure::Refused(said.message().into())
            }
            Some(said) => Failure::Unanswered(said.message().into()),
            None => Failure::Unanswered(match error.source() {
                Some(source) => format!("{error}: {source}"),
                None => error.to_string(),
            }),
        }
    })
}
