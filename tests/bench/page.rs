//! Refreshes docs/performance.md. Figures stand between `<!-- bench:NAME -->` and `<!-- /bench -->`.

use std::{fs, ops::Range, path::PathBuf};

use anyhow::{Context, Result};

use crate::{
    plot,
    report::{Report, Target, table},
};

pub struct Page {
    docs: PathBuf,
    text: String,
}

impl Page {
    const NAME: &str = "performance.md";

    pub fn open() -> Result<Self> {
        let docs = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../docs");
        let text = fs::read_to_string(docs.join(Self::NAME))?;
        Ok(Self { docs, text })
    }

    pub fn set_section(&mut self, name: &str, report: &Report) -> Result<()> {
        if report.bars.is_empty() {
            return self.set(name, &report.markdown);
        }
        let image = format!("images/bench-{name}.svg");
        fs::create_dir_all(self.docs.join("images"))?;
        plot::draw(&self.docs.join(&image), &report.bars)?;
        self.set(name, &format!("![Added CPU per request]({image})\n\n{}", report.markdown))
    }

    /// With `keep_others`, the rows of targets that this run did not measure stay as they are.
    pub fn set_targets(&mut self, targets: &[Target], keep_others: bool) -> Result<()> {
        let work = |line: &str| line.split('|').nth(1).map(str::to_owned);
        let old = self.text[self.block("targets")?].trim().lines().skip(2);
        let mut lines: Vec<String> = old.filter(|_| keep_others).map(str::to_owned).collect();
        for new in targets.iter().map(Target::line) {
            match lines.iter_mut().find(|old| work(old) == work(&new)) {
                Some(old) => *old = new,
                None => lines.push(new),
            }
        }
        self.set("targets", &table(Target::HEADER, lines))
    }

    pub fn set(&mut self, name: &str, markdown: &str) -> Result<()> {
        self.text.replace_range(self.block(name)?, &format!("\n\n{}\n\n", markdown.trim()));
        Ok(fs::write(self.docs.join(Self::NAME), &self.text)?)
    }

    fn block(&self, name: &str) -> Result<Range<usize>> {
        let opening = format!("<!-- bench:{name} -->");
        let missing = || format!("docs/{} has no `{opening}` … `<!-- /bench -->`", Self::NAME);
        let start = self.text.find(&opening).with_context(missing)? + opening.len();
        let length = self.text[start..].find("<!-- /bench -->").with_context(missing)?;
        Ok(start..start + length)
    }
}
