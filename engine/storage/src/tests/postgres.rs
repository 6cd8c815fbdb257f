//! What only a log in PostgreSQL has to cope with: other writers, and a network.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use super::server::{PASSWORD, Server, url_at};
use super::*;
use crate::{Address, FileLog, PostgresLog, write_export};

pub fn address(server: &Server) -> Address {
    Address::parse(&server.url()).unwrap()
}

/// A log, and the directory of its cache.
pub fn open(address: &Address) -> (PostgresLog, StateDir) {
    let dir = StateDir::empty();
    (PostgresLog::open(address, dir.root()).unwrap(), dir)
}

fn catch_up(log: &PostgresLog) {
    assert!(matches!(log.append(log.head().seq, &[]), Ok(_) | Err(LogError::Conflict { .. })));
}

/// What becomes of the next append on its way.
enum Mishap {
    /// It is committed, and the connection breaks before the answer.
    AnswerLost,
    RequestLost,
    /// Its last byte is held back until this says so.
    Frozen(mpsc::SyncSender<()>),
}

/// Stands between a log and the server.
struct Relay {
    address: Address,
    next: Arc<Mutex<Option<Mishap>>>,
}

impl Relay {
    fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = Address::parse(&url_at(listener.local_addr().unwrap().port())).unwrap();
        let (relay, port) = (Self { address, next: Arc::default() }, server.port);
        let next = Arc::clone(&relay.next);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, next) =
                    (TcpStream::connect(("127.0.0.1", port)).unwrap(), Arc::clone(&next));
                let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
                thread::spawn(move || std::io::copy(&mut from, &mut to));
                thread::spawn(move || Self::forward(client, server, &next));
            }
        });
        relay
    }

    fn forward(
        mut client: TcpStream,
        mut server: TcpStream,
        next: &Mutex<Option<Mishap>>,
    ) -> std::io::Result<()> {
        let mut buffer = vec![0; 1 << 20];
        while let count @ 1.. = client.read(&mut buffer)? {
            let bytes = &buffer[..count];
            let is_append = bytes.windows(6).any(|word| word == b"INSERT");
            let mishap = next.lock().unwrap().take_if(|_| is_append);
            match mishap {
                None => server.write_all(bytes)?,
                Some(Mishap::RequestLost) => return client.shutdown(Shutdown::Both),
                Some(Mishap::AnswerLost) => {
                    client.shutdown(Shutdown::Write)?;
                    return server.write_all(bytes);
                }
                Some(Mishap::Frozen(signal)) => {
                    server.write_all(&bytes[..count - 1])?;
                    (0..2).for_each(|_| signal.send(()).unwrap());
                    server.write_all(&bytes[count - 1..])?;
                }
            }
        }
        Ok(())
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn racing_writers_leave_one_chain_with_no_gap_and_no_duplicate() {
    let (server, commits) = (Server::start(), story(1, 150));
    let write = || {
        let ((log, _cache), mut won) = (open(&address(&server)), 0);
        while let Some(next) = commits.iter().find(|it| it.seq == log.head().seq + 1) {
            match log.append(next.seq - 1, std::slice::from_ref(next)) {
                Ok(_) => won += 1,
                Err(error) => assert!(matches!(error, LogError::Conflict { .. }), "{error}"),
            }
        }
        assert_holds(&log, &commits);
        won
    };
    let won =
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(write)).map(|it| it.join().unwrap()));
    assert_eq!(won.iter().sum::<usize>(), commits.len(), "{won:?}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_reader_is_woken_by_an_append_and_finds_what_it_missed_while_cut_off() {
    let (mut server, commits) = (Server::start(), story(2, 300));
    let ((writer, _a), (reader, _b)) = (open(&address(&server)), open(&address(&server)));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let await_news = |log: &PostgresLog| {
        runtime.block_on(async {
            tokio::time::timeout(Duration::from_secs(60), log.news()).await.unwrap()
        });
    };
    append(&writer, &commits[..1]);
    await_news(&reader);
    catch_up(&reader);

    server.crash();
    await_news(&writer);
    await_news(&reader);
    let refusal = writer.append(writer.head().seq, &commits[1..2]).unwrap_err();
    assert!(matches!(refusal, LogError::Database(_)), "{refusal}");
    assert!(refusal.to_string().contains("refused") && !refusal.to_string().contains(PASSWORD));
    assert_holds(&reader, &commits[..1]);

    server.resume();
    commits[1..].chunks(1).for_each(|one| append(&writer, one));
    catch_up(&reader);
    assert_holds(&reader, &commits);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_append_whose_request_or_answer_is_lost_is_applied_once() {
    let (server, commits) = (Server::start(), story(3, 6));
    let relay = Relay::to(&server);
    let (log, _cache) = open(&relay.address);
    for (pair, lost) in
        commits.chunks(2).zip([Mishap::AnswerLost, Mishap::RequestLost, Mishap::AnswerLost])
    {
        *relay.next.lock().unwrap() = Some(lost);
        append(&log, pair);
        assert!(relay.next.lock().unwrap().is_none());
    }
    assert_holds(&log, &commits);
    assert_eq!(server.sql("SELECT count(*) FROM assize_log"), "3");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_writer_that_freezes_in_the_middle_of_an_append_holds_up_nobody() {
    let (server, (signal, signals)) = (Server::start(), mpsc::sync_channel(0));
    let (relay, theirs, ours) = (Relay::to(&server), story(4, 1), story(5, 3));
    let ((frozen, _a), (other, _b)) = (open(&relay.address), open(&address(&server)));
    *relay.next.lock().unwrap() = Some(Mishap::Frozen(signal));
    thread::scope(|scope| {
        let late = scope.spawn(|| frozen.append(0, &theirs));
        signals.recv().unwrap();
        append(&other, &ours);
        signals.recv().unwrap();
        assert!(matches!(late.join().unwrap(), Err(LogError::Conflict { expected: 0 })));
    });
    assert_holds(&frozen, &ours);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_has_lost_or_changed_events_is_refused_and_a_lost_cache_is_read_again() {
    let (server, commits) = (Server::start(), story(6, 9));
    let ((log, cache), address) = (open(&address(&server)), address(&server));
    commits[..8].chunks(2).for_each(|pair| append(&log, pair));
    drop(log);
    cache.delete(STORE);
    cache.truncate(MIRROR, 100);
    let log = PostgresLog::open(&address, cache.root()).unwrap();
    assert_holds(&log, &commits[..8]);
    assert_eq!(log.verify().unwrap().seq, last_seq(&commits[..8]));

    server.sql("UPDATE assize_log SET records = set_byte(records, 20, 255 - get_byte(records, 20)) WHERE after = 0");
    assert!(matches!(log.verify(), Err(LogError::DamagedInDatabase { seq: 1 })));
    assert!(matches!(
        PostgresLog::open(&address, StateDir::empty().root()),
        Err(LogError::DamagedInDatabase { seq: 1 })
    ));

    server.sql("DELETE FROM assize_log WHERE seq = (SELECT max(seq) FROM assize_log)");
    assert!(matches!(log.append(log.head().seq, &commits[8..]), Err(LogError::Diverged { .. })));
    assert_eq!(PostgresLog::last_seq(&address).unwrap(), last_seq(&commits[..6]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_export_goes_into_an_empty_database_and_comes_out_byte_for_byte() {
    let (server, files, commits) = (Server::start(), StateDir::empty(), story(7, 1500));
    let (address, [first, second]) =
        (address(&server), ["first", "second"].map(|it| files.path(it)));
    // This cache ends in the middle of a row.
    let behind = StateDir::holding(&commits[..700]);
    let head = write_export(commits.clone(), &first).unwrap();
    assert_eq!(PostgresLog::import(&address, &first).unwrap(), head);
    assert_ne!(server.sql("SELECT count(*) FROM assize_log"), "1");
    assert!(
        matches!(PostgresLog::import(&address, &first), Err(LogError::NotEmpty { head: at }) if at == head.seq)
    );
    assert_holds(&PostgresLog::open(&address, behind.root()).unwrap(), &commits);

    assert_eq!(PostgresLog::export(&address, &second).unwrap(), head);
    assert!(files.read("first") == files.read("second"));
    assert_holds(&FileLog::open(&second).unwrap(), &commits);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_holds_the_records_of_format_1_and_then_newer_ones() {
    let (server, files, cache) = (Server::start(), StateDir::empty(), StateDir::empty());
    let released = concat!(env!("CARGO_MANIFEST_DIR"), "/../src/format/released/1.assize");
    let address = address(&server);
    let then = PostgresLog::import(&address, released.as_ref()).unwrap();
    let added = commit(then.seq + 1, vec![event(6, 1, 3)]);
    let writer = PostgresLog::open(&address, cache.root()).unwrap();
    let now = writer.append(then.seq, std::slice::from_ref(&added)).unwrap();

    let reader = PostgresLog::open(&address, files.root()).unwrap();
    assert_eq!((reader.head(), reader.hash_at(then.seq).unwrap()), (now, then.hash));
    assert_eq!(assize_log::commit_at(&reader, now.seq).unwrap(), Some(added));
    assert_eq!(assize_log::state_at(&reader, now.seq).unwrap().seq, now.seq);
    PostgresLog::export(&address, &files.path("export")).unwrap();
    assert!(files.read("export").starts_with(&std::fs::read(released).unwrap()));
}

#[test]
fn an_address_that_cannot_be_read_is_not_quoted() {
    for text in
        ["hunter2", "postgres://a:hunter2@b/c?hunter2=1", "host=a password=hunter2 sslmode=hunter2"]
    {
        assert!(!Address::parse(text).err().unwrap().to_string().contains("hunter2"));
    }
    assert!(Address::parse("postgres://a:b@c/d?sslmode=verify-full").is_ok());
}
