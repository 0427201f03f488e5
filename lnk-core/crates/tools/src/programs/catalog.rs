//! Which package has a command, or stands for a Homebrew formula.

use std::collections::HashMap;
use std::sync::LazyLock;

use lnk_agent::config::Program;
use serde::Deserialize;

#[derive(Deserialize)]
struct Catalog {
    commands: HashMap<String, Program>,
    formulas: HashMap<String, Program>,
}

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    toml::from_str(include_str!("catalog.toml")).expect("the committed catalog is valid")
});

pub fn for_command(command: &str) -> Option<Program> {
    CATALOG.commands.get(command).cloned()
}

/// Homebrew's own formulas mostly have conda-forge's names. A tap's, such as `owner/tap/name`, are
/// anybody's, so a package of that name may well be another program.
pub fn for_formula(formula: &str) -> Option<Program> {
    let is_homebrews_own = !formula.contains(['/', ':']);
    let by_name = || formula.parse().ok().filter(|_| is_homebrews_own);
    CATALOG.formulas.get(formula).cloned().or_else(by_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formula_is_mapped_or_keeps_its_name_unless_it_is_a_taps() {
        let mapped = |formula| for_formula(formula).map(String::from);
        assert_eq!(mapped("kubernetes-cli").unwrap(), "kubernetes-client");
        assert_eq!(mapped("python@3.12").unwrap(), "python@3.12");
        assert_eq!(mapped("someone/tap/jq"), None);
    }
}
