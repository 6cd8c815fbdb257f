//! `stats`, beside a count of the simulator's events as `events` prints them. That count uses none
//! of the folds.

use std::collections::{BTreeMap, BTreeSet};

use assize_core::input::Commit;
use assize_log::{self as log, Log, MemoryLog};
use assize_projections::State;
use serde_json::{Value, json};

use crate::machine::Bare;
use crate::view::{EventView, Reader};

/// Figures by a name such as `builders a (m) landed`. None is zero.
type Figures = BTreeMap<String, u64>;

fn add(figures: &mut Figures, name: String, amount: impl Into<u64>) {
    if let amount @ 1.. = amount.into() {
        *figures.entry(name).or_default() += amount;
    }
}

struct Process<'a> {
    start: &'a EventView,
    end: Option<&'a EventView>,
}

impl Process<'_> {
    fn role(&self) -> &str {
        self.start.data["execution"].as_str().unwrap().split('.').nth(2).unwrap()
    }

    fn ended(&self, pointer: &str) -> &Value {
        self.end.and_then(|end| end.data.pointer(pointer)).unwrap_or(&Value::Null)
    }

    fn agent(&self) -> Option<String> {
        let agent = Some(&self.start.data["agent"]).filter(|it| it.is_object())?;
        let asked = if agent["passes_model"] == true { &agent["model"] } else { &Value::Null };
        let model = Some(self.ended("/account/served_model")).filter(|it| it.is_string());
        Some(format!("{} {}", agent["target"], model.unwrap_or(asked)))
    }

    fn ms(&self) -> u64 {
        self.end.map_or(0, |end| end.at_ms - self.start.at_ms)
    }

    fn used(&self, what: &str) -> u64 {
        self.ended(&format!("/account/usage/{what}")).as_u64().unwrap_or(0)
    }

    fn built(&self) -> bool {
        let turned_away = "not_started no_sandbox out_of_quota outage unauthenticated unknown_model conversation_gone";
        let was_turned_away = turned_away.split(' ').any(|it| self.ended("/ending/kind") == it);
        let worked = !was_turned_away || self.used("input_tokens") + self.used("output_tokens") > 0;
        self.start.data["duty"] == "builder" && self.agent().is_some() && worked
    }
}

/// The events from one `stage_started` to the next.
struct Attempt<'a> {
    run: String,
    events: &'a [&'a EventView],
    processes: Vec<Process<'a>>,
    /// The commit at its end, and whether that is another than its processes began on.
    head: &'a Value,
    moved: bool,
    is_discarded: bool,
}

impl Attempt<'_> {
    fn first(&self, kind: &str) -> &Value {
        self.events.iter().find(|it| it.kind == kind).map_or(&Value::Null, |it| &it.data)
    }

    fn stage(&self) -> &Value {
        &self.first("stage_started")["stage"]
    }

    fn changed_the_work(&self) -> bool {
        let by_a_builder = self.processes.iter().any(|it| it.start.data["duty"] == "builder");
        by_a_builder && self.moved && self.first("stage_finished").is_object()
    }
}

fn attempts<'a>(run: &'a [&'a EventView]) -> Vec<Attempt<'a>> {
    let (mut all, mut head, mut speculation) = (Vec::<Attempt>::new(), &Value::Null, 0);
    for events in run.chunk_by(|_, next| next.kind != "stage_started") {
        let (mut began_on, mut ended_on, mut abandoned) = (head, None, false);
        for event in events {
            let moves_it = ["head", "commit"].into_iter().find(|field| match *field {
                "commit" => ["landing_built", "merged"].contains(&&*event.kind),
                _ => event.data["head"].is_string() && event.kind != "work_pushed",
            });
            head = moves_it.map_or(head, |field| &event.data[field]);
            match &*event.kind {
                "landing_built" | "branch_caught_up" => began_on = head,
                "stage_finished" => ended_on = Some(head),
                "speculation_started" => speculation = all.len(),
                "speculation_ended" => {
                    let mut fates = run
                        .iter()
                        .filter(|it| it.seq < event.seq && it.kind.starts_with("speculation"));
                    abandoned |= fates.next_back().unwrap().kind == "speculation_abandoned";
                }
                _ => {}
            }
        }
        let starts = events.iter().filter(|it| it.kind == "execution_started");
        let processes = starts.map(|start| {
            let ends = |it: &&&EventView| {
                it.kind == "execution_ended" && it.data["execution"] == start.data["execution"]
            };
            Process { start, end: run.iter().find(ends).copied() }
        });
        let processes = processes.filter(|it| !it.role().starts_with("baseline")).collect();
        let (run, head) = (run[0].run.as_ref().unwrap().to_string(), ended_on.unwrap_or(head));
        all.push(Attempt {
            run,
            events,
            processes,
            head,
            moved: head != began_on,
            is_discarded: false,
        });
        all[speculation..].iter_mut().for_each(|it| it.is_discarded |= abandoned);
    }
    all
}

/// For each run whose work landed: the run that landed it, and whether that was reverted.
fn fates(events: &[EventView]) -> BTreeMap<String, (String, bool)> {
    let (mut landed, mut reverts, mut heads) = (
        Vec::<(String, String, bool)>::new(),
        BTreeMap::<String, String>::new(),
        Vec::<(String, String, &Value)>::new(),
    );
    let mut landing = BTreeSet::new();
    for event in events {
        let Some(ticket) = event.ticket.as_ref().map(ToString::to_string) else { continue };
        let (run, data) = (event.run.as_ref().map(ToString::to_string), &event.data);
        if let (true, Some(original)) =
            (event.kind == "ticket_registered", data["spec"]["reverts"]["ticket"].as_str())
        {
            reverts.insert(ticket.clone(), original.into());
        }
        heads.extend(run.clone().map(|run| (ticket.clone(), run, &data["head"])));
        landing.extend(
            run.clone().filter(|_| ["merged", "pull_request_merged"].contains(&&*event.kind)),
        );
        let lands = match &*event.kind {
            "run_finished" => run.filter(|run| landing.contains(run)),
            "merged_by_hand" => heads
                .iter()
                .rfind(|it| it.0 == ticket && *it.2 == data["commit"])
                .map(|it| it.1.clone()),
            _ => None,
        };
        let Some(run) = lands else { continue };
        landed.push((ticket.clone(), run, false));
        let originals = std::iter::successors(reverts.get(&ticket), |it| reverts.get(*it));
        for (depth, original) in originals.enumerate() {
            landed.iter_mut().rfind(|it| it.0 == *original).unwrap().2 = depth % 2 == 0;
        }
    }
    let mut fates = BTreeMap::from_iter(
        landed.into_iter().map(|(_, run, reverted)| (run.clone(), (run, reverted))),
    );
    for claim in events.iter().rev().filter(|it| it.kind == "ticket_claimed") {
        let (earlier, own) = (claim.data["resume"]["run"].as_str(), claim.run.as_ref().unwrap());
        let earlier = earlier.filter(|it| it.starts_with(&format!("{}-r", own.ticket)));
        if let Some((earlier, fate)) = earlier.zip(fates.get(&own.to_string()).cloned()) {
            fates.entry(earlier.into()).or_insert(fate);
        }
    }
    fates
}

fn count_builders(
    figures: &mut Figures,
    ticket: &Ticket,
    fates: &BTreeMap<String, (String, bool)>,
) {
    let builds = ticket.attempts.iter().filter(|it| !ticket.readers.contains(&it.run));
    let builds = Vec::from_iter(builds.filter(|it| it.processes.iter().any(Process::built)));
    let mut runs_of = BTreeMap::<String, Vec<&String>>::new();
    for attempt in &builds {
        for process in attempt.processes.iter().filter(|it| it.built()) {
            let agent = process.agent().unwrap();
            add(figures, format!("builders {agent} cost"), process.used("cost_micro_usd"));
            runs_of.entry(agent).or_default().push(&attempt.run);
        }
    }
    for (agent, runs) in runs_of {
        let landings = Vec::from_iter(runs.iter().filter_map(|run| fates.get(*run)));
        let behind_it = builds.iter().filter(|it| fates.get(&it.run) == landings.first().copied());
        let stages =
            Vec::from_iter(behind_it.map(|it| it.first("stage_started")["index"].as_u64()));
        let unrepaired = !landings.is_empty() && BTreeSet::from_iter(&stages).len() == stages.len();
        add(figures, format!("builders {agent} tickets"), true);
        add(figures, format!("builders {agent} won"), ticket.has_won);
        add(figures, format!("builders {agent} landed"), !landings.is_empty());
        add(figures, format!("builders {agent} landed_without_repair"), unrepaired);
        add(figures, format!("builders {agent} reverted"), landings.iter().any(|it| it.1));
    }
}

/// The reviews of an attempt: each one's tallied verdict, its turn, and the role of each reviewer.
fn reviews(attempt: &Attempt, check: &Value) -> Vec<(Option<bool>, Option<u64>, Vec<String>)> {
    let finish = attempt.first("stage_finished");
    let verdict = |source| (finish["source"] == source).then(|| finish["verdict"] == "pass");
    let has = |role: &str| {
        attempt.processes.iter().any(|it| it.role().starts_with(role) && it.agent().is_some())
    };
    if let Some(seats) = check["panel"]["seats"].as_array() {
        let roles = (0..seats.len()).map(|seat| format!("seat{seat}")).collect();
        return Vec::from_iter(has("seat").then_some((verdict("panel"), None, roles)));
    }
    if check == "reported" && attempt.processes.iter().all(|it| it.start.data["duty"] != "builder")
    {
        return Vec::from_iter(
            has("action").then(|| (verdict("reported"), None, vec!["action".into()])),
        );
    }
    let judges = BTreeSet::from_iter(
        attempt.processes.iter().filter_map(|it| it.role().strip_prefix("judge")?.parse().ok()),
    );
    let judged = |turn: u64| {
        let judgement =
            attempt.events.iter().find(|it| it.kind == "turn_judged" && it.data["turn"] == turn);
        (
            judgement.map(|it| it.data["judgement"]["accepted"] == true),
            Some(turn),
            vec![format!("judge{turn}")],
        )
    };
    judges.into_iter().filter(|turn| has(&format!("judge{turn}"))).map(judged).collect()
}

/// What the reviewer in `role` said: `pass`, `fail`, `silent` or nothing.
fn ballot<'a>(attempt: &'a Attempt, role: &str, was_tallied: bool) -> Option<&'a str> {
    let mut reports =
        attempt.events.iter().filter(|it| it.kind == "verdict_reported").map(|it| &it.data);
    let report = reports.find(|it| match (it["reviewer"].as_u64(), it["turn"].as_u64()) {
        (Some(seat), _) => role == format!("seat{seat}"),
        (_, Some(turn)) => role == format!("judge{turn}"),
        _ => role == "action",
    });
    let spoilt = attempt.first("seats_removed")["tampered"].as_array().into_iter().flatten();
    let is_void = spoilt.map(|it| format!("seat{}", it[0])).any(|it| it == role);
    let said = report.and_then(|it| it["verdict"].as_str()).filter(|_| !is_void);
    said.or((was_tallied || is_void).then_some("silent"))
}

/// Whether a turn after `turn` left other work than that did.
fn later_turn_changed_it(attempt: &Attempt, turn: u64) -> bool {
    let (mut work, mut role) = (BTreeMap::new(), "");
    for event in attempt.events {
        match (&*event.kind, event.data["execution"].as_str()) {
            ("execution_started", Some(key)) => role = key.split('.').nth(2).unwrap(),
            ("tree_inspected", _) => work.extend(
                role.strip_prefix("turn")
                    .map(|it| (it.parse::<u64>().unwrap(), &event.data["work"])),
            ),
            _ => {}
        }
    }
    work.range(turn + 1..).any(|(_, later)| !later.is_null() && Some(later) != work.get(&turn))
}

struct Ticket<'a> {
    attempts: Vec<Attempt<'a>>,
    /// The config and the flow of each run.
    setups: BTreeMap<String, (&'a Value, &'a Value)>,
    /// The runs of planners and of the judges of candidates.
    readers: BTreeSet<String>,
    has_won: bool,
}

fn count_reviewers(
    figures: &mut Figures,
    ticket: &Ticket,
    fates: &BTreeMap<String, (String, bool)>,
) {
    let mut last = BTreeMap::new();
    for (place, attempt) in ticket.attempts.iter().enumerate() {
        let (config, flow) = ticket.setups[&attempt.run];
        let mut stages = flow["stages"].as_array().into_iter().flatten();
        // A candidate's flow leaves stages out, and a planner has one of its own.
        let stage = stages
            .find(|it| it["name"] == *attempt.stage() && !ticket.readers.contains(&attempt.run));
        let check = stage.map_or(&Value::Null, |it| &it["check"]);
        for (verdict, turn, roles) in reviews(attempt, check) {
            let ballots =
                Vec::from_iter(roles.iter().map(|it| ballot(attempt, it, verdict.is_some())));
            let times = |word| ballots.iter().filter(|it| **it == Some(word)).count();
            let verdict = verdict.filter(|_| !attempt.is_discarded);
            let changed = ticket.attempts[place + 1..].iter().any(Attempt::changed_the_work)
                || turn.is_some_and(|turn| later_turn_changed_it(attempt, turn));
            for (seat, (role, said)) in roles.iter().zip(&ballots).enumerate() {
                let is_its = |it: &&Process| it.role() == role && it.agent().is_some();
                let launches = Vec::from_iter(attempt.processes.iter().filter(is_its));
                let target =
                    Some(&check["panel"]["seats"][seat]["target"]).filter(|it| it.is_string());
                let absent = format!("{} null", target.unwrap_or(&config["default_target"]));
                let agent = launches.last().and_then(|it| it.agent()).unwrap_or(absent);
                let objected = *said == Some("fail");
                let mut add = |what: &str, amount: u64| {
                    add(figures, format!("reviewers {agent} {what}"), amount)
                };
                add("cost", launches.iter().map(|it| it.used("cost_micro_usd")).sum());
                add("total_ms", launches.iter().map(|it| it.ms()).sum());
                add("votes", (objected || *said == Some("pass")).into());
                add("objections", objected.into());
                add("silences", (*said == Some("silent")).into());
                add("objected_alone", (objected && times("fail") == 1 && times("pass") > 0).into());
                add("led_to_change", (objected && verdict == Some(false) && changed).into());
                let fate = fates.get(&attempt.run).filter(|_| verdict.is_some());
                last.extend(fate.map(|(_, reverted)| (agent, *reverted && *said == Some("pass"))));
            }
            let pairs = |count: usize| (count * count.saturating_sub(1) / 2) as u64;
            add(figures, "pairs of".into(), pairs(times("pass") + times("fail")));
            add(figures, "pairs count".into(), pairs(times("pass")) + pairs(times("fail")));
            let lone_pass =
                check["panel"].is_object() && verdict == Some(false) && times("pass") > 0;
            let own = attempt.events[0].ticket.as_ref().unwrap();
            figures.extend(lone_pass.then(|| (format!("changed {own}"), 1)));
        }
    }
    for (agent, is_reverted) in last {
        add(figures, format!("reviewers {agent} passed_then_reverted"), is_reverted);
    }
}

fn count_checks(figures: &mut Figures, ticket: &Ticket) {
    let mut failed_on = BTreeSet::new();
    for attempt in &ticket.attempts {
        let is_a_command = |it: &&Process| it.agent().is_none() && !it.role().contains("setup");
        let (commands, finish) = (
            Vec::from_iter(attempt.processes.iter().filter(is_a_command)),
            attempt.first("stage_finished"),
        );
        let mut stages = ticket.setups[&attempt.run].1["stages"].as_array().into_iter().flatten();
        let is_a_placeholder = stages.any(|it| {
            it["name"] == *attempt.stage()
                && it["action"]["exec"] == json!(["true"])
                && it["check"]["exec"].is_null()
        });
        if commands.is_empty() || finish.is_null() || is_a_placeholder {
            continue;
        }
        let failed = finish["verdict"] == "fail" && finish["source"] == "exit_code";
        let subject = (
            attempt.stage().to_string(),
            attempt.head.to_string(),
            std::ptr::from_ref(ticket.setups[&attempt.run].0),
        );
        let had_failed = !failed && failed_on.remove(&subject);
        failed_on.extend((failed && attempt.head != "").then_some(subject));
        let was_retried = attempt.events.iter().any(|it| {
            it.kind == "retry_scheduled"
                && it.data["reason"] == "command_failed"
                && !it.data["execution"].to_string().contains("baseline")
        });
        let mut add = |what: &str, amount: u64| {
            add(figures, format!("checks {} {what}", attempt.stage()), amount)
        };
        add("attempts", 1);
        add("failures", failed.into());
        add("flaky", (had_failed || was_retried && finish["verdict"] == "pass").into());
        add("total_ms", commands.iter().map(|it| it.ms()).sum());
    }
}

/// The time in which an agent of `run` was alive, or else only a command.
fn count_time(figures: &mut Figures, run: &[&EventView]) {
    let mut live = BTreeMap::new();
    for pair in run.windows(2).take_while(|pair| pair[0].kind != "run_finished") {
        let key = pair[0].data["execution"].to_string();
        match &*pair[0].kind {
            "execution_started" => _ = live.insert(key, pair[0].data["agent"].is_object()),
            "execution_ended" => _ = live.remove(&key),
            _ => {}
        }
        let is_an_agent = run[0].data["outside"].is_object() || live.values().any(|it| *it);
        let ms = pair[1].at_ms - pair[0].at_ms;
        add(figures, "waits \"agents\"".into(), if is_an_agent { ms } else { 0 });
        add(
            figures,
            "waits \"checks\"".into(),
            if !is_an_agent && !live.is_empty() { ms } else { 0 },
        );
    }
}

fn count(events: &[EventView]) -> Figures {
    let (mut figures, fates) = (Figures::new(), fates(events));
    let recorded = events.iter().filter(|it| it.kind == "config_recorded");
    let configs =
        BTreeMap::from_iter(recorded.map(|it| (it.data["hash"].to_string(), &it.data["config"])));
    let choices = events.iter().filter(|it| it.kind == "candidate_chosen");
    let choices = BTreeMap::from_iter(choices.map(|it| (&it.ticket, &it.data["candidate"])));
    let mut runs = BTreeMap::<_, Vec<&EventView>>::new();
    for event in events.iter().filter(|it| !it.kind.ends_with("_refused")) {
        event.run.iter().for_each(|run| runs.entry(run).or_default().push(event));
    }
    runs.retain(|_, events| events.iter().any(|it| it.kind == "run_finished"));
    for own in Vec::from_iter(&runs).chunk_by(|a, b| a.0.ticket == b.0.ticket) {
        let setups = own.iter().map(|(id, events)| {
            let config = configs[&events[0].data["config"].to_string()];
            (id.to_string(), (config, &config["flows"][events[0].data["flow"].as_str().unwrap()]))
        });
        let attempts = own.iter().flat_map(|(_, events)| attempts(events)).collect();
        let reads =
            |claim: &EventView| ["plan", "choice"].iter().any(|it| claim.data["purpose"] == *it);
        let readers = own.iter().filter(|it| reads(it.1[0])).map(|it| it.0.to_string()).collect();
        let has_won = choices.values().any(|it| **it == own[0].0.ticket.as_str());
        let ticket = Ticket { attempts, setups: setups.collect(), readers, has_won };
        add(&mut figures, "runs".into(), own.len() as u64);
        count_builders(&mut figures, &ticket, &fates);
        count_reviewers(&mut figures, &ticket, &fates);
        count_checks(&mut figures, &ticket);
        own.iter().for_each(|(_, events)| count_time(&mut figures, events));
    }
    figures
}

fn figures_of(stats: &Value) -> Figures {
    let (mut figures, rows) = (Figures::new(), |list: &str| stats[list].as_array().unwrap());
    for (list, fields) in [
        ("builders", "tickets landed landed_without_repair reverted won"),
        (
            "reviewers",
            "votes objections silences objected_alone led_to_change passed_then_reverted total_ms",
        ),
        ("checks", "attempts failures flaky total_ms"),
    ] {
        for row in rows(list) {
            let name = row
                .get("stage")
                .map_or(format!("{} {}", row["target"], row["model"]), Value::to_string);
            for field in fields.split(' ') {
                add(&mut figures, format!("{list} {name} {field}"), row[field].as_u64().unwrap());
            }
            let cost = row["cost_usd"].as_f64().unwrap_or(0.0);
            add(&mut figures, format!("{list} {name} cost"), (cost * 1e6).round() as u64);
        }
    }
    for (pair, field) in rows("pairs").iter().flat_map(|it| [(it, "of"), (it, "count")]) {
        add(&mut figures, format!("pairs {field}"), pair["agreed"][field].as_u64().unwrap());
    }
    for wait in rows("waits").iter().filter(|it| it["phase"] == "agents" || it["phase"] == "checks")
    {
        add(&mut figures, format!("waits {}", wait["phase"]), wait["ms"].as_u64().unwrap());
    }
    figures.extend(
        rows("changed").iter().map(|it| (format!("changed {}", it["ticket"].as_str().unwrap()), 1)),
    );
    add(&mut figures, "runs".into(), stats["runs"].as_u64().unwrap());
    figures
}

fn play(commits: &[Commit]) -> (MemoryLog, State, Vec<EventView>) {
    let log = MemoryLog::default();
    log.append(0, commits).unwrap();
    let events =
        commits.iter().flat_map(|it| it.stamped().map(|(at, event)| EventView::new(it, at, event)));
    let state = log::catch_up(&log, State::default()).unwrap();
    (log, state, events.collect())
}

#[test]
fn stats_agree_with_a_count_of_the_raw_events_now_and_in_the_past() {
    let (mut seen, mut faults) = (BTreeSet::new(), Vec::new());
    let everyday = Vec::from_iter(assize_sim::long_log(1, 8000));
    for (world, commits) in (0..40).map(assize_sim::commits).chain([everyday]).enumerate() {
        let (log, state, events) = play(&commits);
        for seq in [state.seq, state.seq / 2] {
            let reader = Reader::new(&Bare, &log, &state, state.now_ms);
            let stats = reader.answer("stats", json!({ "what_if": "quorum=1", "as_of": seq }));
            let (told, counted) = (figures_of(&stats.unwrap()), count(&events[..seq as usize]));
            let names = BTreeSet::from_iter(told.keys().chain(counted.keys()));
            let differences = names.iter().map(|name| (name, told.get(*name), counted.get(*name)));
            let differences = differences.filter(|(_, told, counted)| told != counted);
            faults.extend(differences.map(|it| format!("world {world} at {seq}: {it:?}")));
            seen.extend(told.keys().flat_map(|name| name.split(' ')).map(String::from));
        }
    }
    assert!(faults.is_empty(), "told and counted: {faults:#?}");
    let wanted = "landed_without_repair reverted won cost silences objected_alone led_to_change flaky changed pairs";
    assert_eq!(Vec::from_iter(wanted.split(' ').filter(|it| !seen.contains(*it))), [""; 0]);
}

#[test]
fn the_phases_of_a_ticket_add_up_to_its_time_on_the_board() {
    let mut checked = 0;
    for seed in 0..10 {
        let (log, state, events) = play(&assize_sim::commits(seed));
        let reader = Reader::new(&Bare, &log, &state, state.now_ms);
        for ticket in state.board.newest_first().filter(|it| it.runs == 1 && it.change.is_some()) {
            let own =
                Vec::from_iter(events.iter().filter(|it| it.ticket.as_ref() == Some(&ticket.id)));
            let end = own.iter().find(|it| it.kind == "run_finished").unwrap();
            if end.data["outcome"] != "merged"
                || own.iter().any(|it| ["ticket_restored", "ticket_continued"].contains(&&*it.kind))
            {
                continue;
            }
            let why = reader.answer("why", json!({ "ref": ticket.id, "time": true })).unwrap();
            assert_eq!(
                why["time"]["total_ms"],
                end.at_ms - own[0].at_ms,
                "seed {seed}: {}",
                ticket.id
            );
            checked += 1;
        }
    }
    assert!(checked > 5, "only {checked} tickets");
}
