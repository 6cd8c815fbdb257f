//! The log as server-sent events.
//!
//! Each reader has a cursor of its own, and its next page is read only once it has taken the last.
//! So a slow reader costs a page of memory, and misses nothing.

use std::sync::Arc;

use assize_engine::answer::{Code, Rejection};
use assize_engine::view::{EventsPage, EventsQuery};
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Deserialize;

use super::api::reply;
use super::gate::text;
use super::{Board, Source};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    #[serde(rename = "ref")]
    scope: Option<String>,
    /// Types of event, separated by commas.
    #[serde(rename = "type")]
    types: Option<String>,
    after: Option<u64>,
    tail: Option<usize>,
}

pub async fn events(
    State(board): State<Arc<Board>>,
    filter: Result<Query<Filter>, QueryRejection>,
    headers: HeaderMap,
) -> Response {
    let first = async {
        let mut query =
            query(filter.map_err(|it| Code::InvalidArguments.because(it))?.0, &headers)?;
        Ok((next_page(&board, &mut query).await?, query))
    };
    let (first, query) = match first.await {
        Ok(began) => began,
        Err(rejection) => return reply(Err(rejection)),
    };
    let later = stream::unfold((Arc::clone(&board), query), |(board, mut query)| async {
        if query.wait_ms.is_some() && matches!(board.source, Source::Export(_)) {
            std::future::pending::<()>().await;
        }
        Some((next_page(&board, &mut query).await.ok()?, (board, query)))
    });
    let events = stream::iter([first]).chain(later).flat_map(|page| stream::iter(page.events));
    let events = events.map(|event| Event::default().id(event.seq.to_string()).json_data(event));
    // A comment is sent at once, so that no proxy holds back the headers.
    let greeting = stream::iter([Ok(Event::default().comment("assize"))]);
    let events = greeting.chain(events).take_until(async move { board.closed().await });
    Sse::new(events).keep_alive(KeepAlive::new()).into_response()
}

fn query(filter: Filter, headers: &HeaderMap) -> Result<EventsQuery, Rejection> {
    let Filter { scope, types, after, tail } = filter;
    let types = types.iter().flat_map(|it| it.split(',')).map(Into::into).collect();
    let query = EventsQuery { scope, types, after, tail, ..EventsQuery::default() };
    match text(headers, "last-event-id").filter(|id| !id.is_empty()).map(str::parse) {
        None => Ok(query),
        Some(Ok(seq)) => Ok(EventsQuery { after: Some(seq), tail: None, ..query }),
        Some(Err(_)) => {
            Err(Code::InvalidArguments.because("`Last-Event-ID` is no sequence number"))
        }
    }
}

/// Reads a page, and moves `query` on to the next.
async fn next_page(board: &Board, query: &mut EventsQuery) -> Result<EventsPage, Rejection> {
    let page = board.ask(&*query).await?;
    query.move_past(&page);
    Ok(page)
}
