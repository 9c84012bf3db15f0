//! Holds the commands and flags to what has been released. `tests/promises` holds the rest.

#[path = "../tests/promises/ledger.rs"]
mod ledger;

use clap::{Arg, ArgAction, Command, CommandFactory};

fn spellings(argument: &Arg) -> Vec<String> {
    let longs = argument.get_long().into_iter().chain(argument.get_all_aliases().into_iter().flatten());
    let flags = longs.map(|long| format!("--{long}")).chain(argument.get_short().map(|short| format!("-{short}")));
    flags.chain(argument.get_index().map(|index| format!("argument {index}"))).collect()
}

fn describe(words: &str, command: &Command, names: &mut ledger::Names) {
    let is_root = words == "pipe";
    let arguments = command.get_arguments().filter(|it| it.get_id() != "help" && (is_root || !it.is_global_set()));
    let mut required = Vec::new();
    for argument in arguments {
        let takes_value = argument.get_action().takes_values();
        required.extend(spellings(argument).into_iter().take(argument.is_required_set().into()));
        for name in spellings(argument).into_iter().map(|spelling| format!("{words} {spelling}")) {
            let choices = argument.get_possible_values().into_iter().filter(|_| takes_value);
            names.extend(choices.map(|choice| format!("{name} = {}", choice.get_name())));
            names.extend(matches!(argument.get_action(), ArgAction::Append).then(|| format!("{name} repeats")));
            names.insert(format!("{name}: {}", if takes_value { "value" } else { "switch" }));
        }
    }
    // One name for them all, so that a new requirement is a break.
    if !command.is_subcommand_required_set() {
        names.insert(format!("{words} needs [{}]", required.join(", ")));
    }
    for inner in command.get_subcommands().filter(|inner| inner.get_name() != "help") {
        for name in std::iter::once(inner.get_name()).chain(inner.get_all_aliases()) {
            describe(&format!("{words} {name}"), inner, names);
        }
    }
}

#[test]
fn the_flags_hold() {
    let (mut command, mut names) = (crate::Cli::command(), ledger::Names::new());
    command.build();
    describe("pipe", &command, &mut names);
    ledger::hold("flags", &names);
}
