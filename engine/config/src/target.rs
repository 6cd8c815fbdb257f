//! The keys of one agent target, and of the budgets.

use assize_host::parse_base;
use assize_projections::account::micro_usd;
use assize_projections::config::{Config, Driver, Target};

use super::field::{Field, Table};
use super::settings::variable;

const KEYS: &[&str] = &[
    "driver",
    "cmd",
    "bin",
    "args",
    "model",
    "effort",
    "url",
    "api_key_env",
    "agent_profile",
    "token_from_any_process",
    "max_concurrent",
    "git",
    "sandbox",
];

pub(super) fn read(field: Field) -> Option<Target> {
    let (table, mut target) = (field.table(KEYS)?, Target::default());
    table.set("model", &mut target.model, Field::text);
    table.set("effort", &mut target.effort, Field::text);
    table.set("token_from_any_process", &mut target.token_from_any_process, Field::boolean);
    table.set("max_concurrent", &mut target.max_concurrent, |n| n.number(1..=u32::MAX));
    table.set("git", &mut target.shares_git, super::sandbox::git);
    target.sandbox = super::sandbox::of(&table);
    target.driver = match table.get("driver") {
        Some(field) => driver(field)?,
        None if table.has_misspelt("driver") => return None,
        None => Driver::Cmd,
    };
    for key in keys_of_others(target.driver) {
        if let Some(field) = table.get(key) {
            let message = format!("`{key}` means nothing to the driver `{}`", target.driver.name());
            field.fault(message, "remove it, or set another `driver`");
        }
    }
    match target.driver {
        Driver::Cmd => read_command(&table, &mut target)?,
        Driver::Openhands => read_server(&table, &mut target)?,
        _ => {
            table.set("bin", &mut target.bin, Field::text);
            table.set("args", &mut target.args, Field::argv);
        }
    }
    Some(target)
}

fn driver(field: Field) -> Option<Driver> {
    let name = field.text()?;
    let known = Driver::ALL.iter().copied().find(|driver| driver.name() == name);
    known.or_else(|| field.refuse_name("driver", Driver::ALL.iter().map(|it| it.name())))
}

fn keys_of_others(driver: Driver) -> &'static [&'static str] {
    match driver {
        Driver::Cmd => &["bin", "args", "url", "api_key_env", "agent_profile"],
        Driver::Openhands => &["cmd", "bin", "args", "effort"],
        Driver::Gemini => &["cmd", "effort", "url", "api_key_env", "agent_profile"],
        _ => &["cmd", "url", "api_key_env", "agent_profile"],
    }
}

fn read_command(table: &Table, target: &mut Target) -> Option<()> {
    let cmd =
        table.require("cmd", "add `cmd: [program, argument]`, or a `driver` such as `claude`")?;
    target.cmd = cmd.argv()?;
    if target.cmd.iter().flat_map(|argument| argument.matches("{prompt}")).count() > 1 {
        cmd.fault("`cmd` has `{prompt}` more than once", "keep one, or use `{prompt_file}`");
    }
    Some(())
}

fn read_server(table: &Table, target: &mut Target) -> Option<()> {
    table.set("api_key_env", &mut target.api_key_env, variable);
    table.set("agent_profile", &mut target.agent_profile, Field::text);
    let url = table.require("url", "add `url: \"http://127.0.0.1:8000\"`")?;
    // The config is written to the log, so a URL with a password is refused here.
    if let Err(fault) = parse_base(target.url.insert(url.text()?)) {
        url.fault(fault, "write it like `http://127.0.0.1:8000`; a key goes in `api_key_env`");
    }
    Some(())
}

pub(super) fn budget(field: Field, config: &mut Config) -> Option<()> {
    let table =
        field.table(&["per_ticket_usd", "per_ticket_tokens", "per_day_usd", "per_day_tokens"])?;
    for (period, budget) in [("ticket", &mut config.ticket_budget), ("day", &mut config.day_budget)]
    {
        table.set(&format!("per_{period}_tokens"), &mut budget.tokens, |n| n.number(1..=u64::MAX));
        table.set(&format!("per_{period}_usd"), &mut budget.micro_usd, |field| {
            field.parsed("a number of dollars above zero", "write it like `5` or `0.50`", |text| {
                micro_usd(text.parse().ok()?).filter(|amount| *amount > 0)
            })
        });
    }
    Some(())
}
