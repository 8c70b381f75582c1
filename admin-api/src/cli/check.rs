use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::Context;
use penstock_engine::rules::{MAX_FILE_BYTES, MAX_PROBLEMS, describe, parse_either};
use penstock_protocol::rules::{Mode, Problem, Problems, RuleSentence};
use serde::Serialize;

use super::{
    Exit,
    table::Table,
    terminal::{Output, STRONG, Safe, counted, styled},
};

/// Check rule files or filter configurations, and say what each rule does. Needs no server.
#[derive(clap::Args)]
pub struct Args {
    /// YAML or JSON, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print only problems
    #[arg(short, long, conflicts_with = "json")]
    quiet: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Checked {
    file: String,
    valid: bool,
    problems: Vec<Problem>,
    rules: Vec<RuleSentence>,
    #[serde(skip)]
    text: String,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let files: Vec<_> = args.files.iter().map(|path| check(path)).collect::<Result<_, _>>()?;
    let shown = files.iter().filter(|file| !(args.quiet && file.valid));
    let texts: Vec<_> = shown.map(|file| file.text.as_str()).collect();
    if !texts.is_empty() {
        args.output.show(&files, || texts.join("\n\n"))?;
    }
    files.iter().all(|file| file.valid).ok_or_else(|| Exit::Invalid.because(""))
}

/// The text of a rule file, or of standard input for `-`.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    // One byte over the limit, even in UTF-16, is enough for the parser to refuse it.
    let most = 2 * MAX_FILE_BYTES as u64 + 4;
    let mut bytes = Vec::new();
    let read = match path.to_str() {
        Some("-") => io::stdin().take(most).read_to_end(&mut bytes),
        _ => File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes)),
    };
    read.with_context(|| format!("cannot read {}", path.display()))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed && text.len() <= MAX_FILE_BYTES {
        let line = text.lines().take_while(|line| !line.contains('\u{fffd}')).count() + 1;
        let message =
            format!("{}:{line}: this is not UTF-8: save the file as UTF-8", path.display());
        return Err(Exit::Invalid.because(message));
    }
    Ok(text.into_owned())
}

/// One to a line, in the form that editors and CI systems turn into links.
pub fn show_problems(path: &Path, problems: &Problems) -> String {
    let lines = problems.0.iter().map(|Problem { path: field, line, column, message }| {
        let place: String = line.iter().chain(column).map(|number| format!(":{number}")).collect();
        let field = if field.is_empty() { String::new() } else { format!("{field}: ") };
        Safe(&format!("{}{place}: {field}{message}", path.display())).to_string()
    });
    let more = (problems.0.len() == MAX_PROBLEMS).then(|| "There may be more.".to_owned());
    lines.chain(more).collect::<Vec<_>>().join("\n")
}

fn check(path: &Path) -> anyhow::Result<Checked> {
    let file = path.display().to_string();
    let config = match parse_either(&read_text(path)?) {
        Ok(config) => config,
        Err(problems) => {
            let text = show_problems(path, &problems);
            return Ok(Checked { file, valid: false, problems: problems.0, rules: vec![], text });
        }
    };
    let mut table = Table::new(&["RULE", "MODE", "SCOPE", "ALGORITHM", "LIMIT"]);
    let mut rules = Vec::new();
    for rule in &config.file.rules {
        let (scope, algorithm) = (rule.effective_scope(), rule.effective_algorithm());
        let sentence = describe(rule);
        let cells = [rule.mode.to_string(), scope.to_string(), algorithm.to_string()];
        table.row(&[&rule.name, &cells[0], &cells[1], &cells[2], &sentence]);
        rules.push(RuleSentence { name: rule.name.clone(), sentence });
    }
    let enforced = config.file.rules.iter().filter(|rule| rule.mode == Mode::Enforce).count();
    let total = counted(rules.len().try_into()?, "rule", "rules");
    let verdict =
        styled(STRONG, format!("{} is valid: {total}, {enforced} enforced.", Safe(&file)));
    let text = format!("{verdict}\n{}", table.render_or("")).trim_end().to_owned();
    Ok(Checked { file, valid: true, problems: Vec::new(), rules, text })
}
