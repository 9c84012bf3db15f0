//! `pipe --help`, with the commands in groups.

use clap::Command;

/// Every command, the everyday ones first.
const GROUPS: [(&str, &str); 6] = [
    ("Commands to start with", "init example check run"),
    ("Commands to review runs", "status runs show diff apply reply approve reject understand serve"),
    ("Commands to control work", "resume stop tick worker"),
    ("Commands to find a better harness", "tasks compare ablate evolve promote rollback phoenix report"),
    ("Commands to look deeper", "trace failures proposals memory"),
    ("Other commands", "catalog schema completions gc"),
];

pub fn grouped(command: Command) -> Command {
    let (header, literal) = (command.get_styles().get_header(), command.get_styles().get_literal());
    let mut template = "{about}\n\n{usage-heading} {usage}\n\n".to_owned();
    for (title, names) in GROUPS {
        template += &format!("{header}{title}:{header:#}\n");
        for found in names.split(' ').filter_map(|name| command.find_subcommand(name)) {
            let about = found.get_about().map(ToString::to_string).unwrap_or_default();
            template += &format!("  {literal}{:<13}{literal:#}{about}\n", found.get_name());
        }
        template += "\n";
    }
    template += &format!("{header}Options:{header:#}\n{{options}}");
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn each_command_is_in_one_group() {
        let mut grouped = Vec::from_iter(super::GROUPS.iter().flat_map(|(_, names)| names.split(' ')));
        let command = crate::Cli::command();
        let mut all = Vec::from_iter(command.get_subcommands().map(clap::Command::get_name));
        grouped.sort();
        all.sort();
        assert_eq!(grouped, all);
    }
}
