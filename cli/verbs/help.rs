//! `assize --help`, with the verbs listed by group. clap itself can give them only one heading.

use clap::Command;

use super::GROUPS;

pub struct Group {
    pub heading: &'static str,
    /// Whether the verb of this name is in the group.
    pub has: fn(&str) -> bool,
}

/// Gives `command` a help page that lists its verbs by group. Man pages and completions, which
/// read the verbs themselves, are not affected.
pub fn grouped(command: Command) -> Command {
    let styles = command.get_styles();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let shown = Vec::from_iter(command.get_subcommands().filter(|verb| !verb.is_hide_set()));
    let width = shown.iter().map(|verb| verb.get_name().len()).max().unwrap_or(0);
    let row = |name: &str, about: &str| format!("  {literal}{name:width$}{literal:#}  {about}\n");

    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for group in GROUPS {
        template += &format!("\n{header}{}:{header:#}\n", group.heading);
        for verb in shown.iter().filter(|verb| (group.has)(verb.get_name())) {
            template += &row(verb.get_name(), &verb.get_about().unwrap_or_default().to_string());
        }
    }
    // clap adds this verb only while it parses.
    template += &format!("\n{header}Help:{header:#}\n");
    template += &row("help", "Print this message or the help of the given subcommand(s)");
    template += &format!("\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::verbs::Arguments;

    #[test]
    fn every_verb_is_listed_in_exactly_one_group() {
        let mut command = grouped(Arguments::command());
        let help = command.render_help().to_string();
        for verb in command.get_subcommands() {
            let start = format!("  {} ", verb.get_name());
            let rows = Vec::from_iter(help.lines().filter_map(|line| line.strip_prefix(&start)));
            assert_eq!(rows.len(), usize::from(!verb.is_hide_set()), "{start}in\n{help}");
            assert!(rows.iter().all(|about| !about.trim().is_empty()), "{start}needs a summary");
        }
        command.debug_assert();
    }
}
