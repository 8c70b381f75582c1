//! One rule while it is edited, as a form or as YAML.

use penstock_engine::{
    key::Key as TypedKey,
    rules::{parse_rule, read, to_yaml},
};
use penstock_protocol::{
    api::Key,
    rules::{KeyPart, Problem, Rule, Settings, parse_network},
};

use super::{
    form::{Form, OverrideRow, presets},
    format::client_name,
};

#[derive(Clone)]
pub struct RuleDraft {
    pub form: Form,
    /// The form as it was last filled from a rule.
    pub filled: Form,
    /// The text, while the YAML view is open.
    pub yaml: Option<String>,
    /// The saved rule that this will replace.
    pub base: Option<Rule>,
    /// The key of the saved rule that this edits or copies, which its fingerprints come from.
    saved_key: Option<Vec<KeyPart>>,
    /// The form in which there is nothing to lose.
    untouched: Form,
    /// Until the first try at saving, an input that is still empty is no error.
    pub submitted: bool,
    pub overrides_shown: usize,
    /// Says whose override was last started from another screen.
    pub override_note: String,
}

impl RuleDraft {
    pub fn blank() -> Self {
        Self::starting_as(Form::blank(), None)
    }

    pub fn of(rule: &Rule) -> Self {
        Self::starting_as(Form::of(rule), Some(rule.clone()))
    }

    pub fn copy_of(rule: &Rule) -> Self {
        let copy = Rule { name: format!("{}-copy", rule.name), ..rule.clone() };
        Self { saved_key: Some(rule.key.clone()), ..Self::starting_as(Form::of(&copy), None) }
    }

    fn starting_as(form: Form, base: Option<Rule>) -> Self {
        Self {
            filled: form.clone(),
            untouched: form.clone(),
            form,
            yaml: None,
            saved_key: base.as_ref().map(|rule| rule.key.clone()),
            base,
            submitted: false,
            overrides_shown: 0,
            override_note: String::new(),
        }
    }

    pub fn is_edited(&self) -> bool {
        self.form != self.untouched || self.is_yaml_edited()
    }

    /// Whether it holds only what one click brings back.
    pub fn is_preset(&self) -> bool {
        !self.is_yaml_edited() && presets::all().any(|(_, rule)| Form::of(&rule) == self.form)
    }

    pub fn fill(&mut self, form: Form) {
        (self.filled, self.form) = (form.clone(), form);
        self.yaml = self.yaml.as_ref().map(|_| self.form_as_yaml());
    }

    /// Makes this an edit of the rule as it is saved now. None: it is gone, so this is a new one.
    pub fn rebase(&mut self, saved: Option<&Rule>) {
        self.untouched = saved.map_or_else(Form::blank, Form::of);
        self.saved_key = saved.map(|rule| rule.key.clone()).or(self.saved_key.take());
        self.base = saved.cloned();
    }

    /// The form with their changes too, unless those touch a field that this draft changes.
    pub fn merged_with(&self, theirs: &Rule) -> Option<Form> {
        self.as_form()?.merged(&self.untouched, &Form::of(theirs))
    }

    /// YAML that cannot be read stays open, with its problem beside it.
    pub fn show_yaml(&mut self, show: bool) {
        if show {
            self.yaml = self.yaml.take().or_else(|| Some(self.form_as_yaml()));
        } else if !self.is_yaml_edited() {
            self.yaml = None;
        } else if let Some(form) = self.as_form() {
            self.yaml = None;
            self.fill(form);
        }
    }

    /// Puts the client's override first, since the first that fits applies, and makes one if it
    /// has none. An address is easier to read later than its fingerprint.
    pub fn start_override(&mut self, client: &Key, settings: &Settings) {
        let name = client_name(client);
        self.show_yaml(false);
        if self.yaml.is_some() {
            self.override_note = format!("Mend the YAML first, and then override {name} again.");
            return;
        }
        let parts = self.base.as_ref().map_or(&[][..], |rule| &rule.key);
        let is_address = parts == [KeyPart::Ip] && parse_network(&client.label).is_ok();
        let by_fingerprint = OverrideRow::by("fingerprint", &client.fingerprint.to_string());
        let show_keys = self.base.as_ref().is_some_and(|rule| rule.show_keys);
        let looks_alike = |row: &OverrideRow| {
            row.by == "key"
                && TypedKey::typed(parts, settings, &row.values())
                    .is_ok_and(|key| key.label(show_keys) == client.label)
        };
        // A label may be another client's too if it leaves part of the key out, or has an address
        // that may stand in for a missing part.
        let mut labelled = client.label.split(" · ").zip(parts);
        let is_label_whole = (is_address || show_keys)
            && !client.label.contains(['…', '\u{fffd}'])
            && labelled.all(|(text, part)| *part == KeyPart::Ip || parse_network(text).is_err());
        let rows = &mut self.form.overrides;
        let own = rows.iter().position(|row| {
            (&row.by, &row.client) == (&by_fingerprint.by, &by_fingerprint.client)
                || is_label_whole && looks_alike(row)
        });
        let row = match own {
            Some(index) => rows.remove(index),
            None if is_address => OverrideRow::by("key", &client.label),
            None => by_fingerprint,
        };
        rows.insert(0, row);
        self.override_note = format!("The first override is for {name}, and wins over the rest.");
        if let Some(index) = rows.iter().skip(1).position(looks_alike) {
            self.override_note += &format!(
                " Override {} has a key that looks the same: if it is, change that one instead.",
                index + 2
            );
        }
    }

    /// The rule, as soon as it can be described, and its problems.
    pub fn check(&self) -> (Option<Rule>, Vec<Problem>) {
        match self.yaml.as_deref().map(parse_rule) {
            Some(Ok(rule)) => (Some(rule), Vec::new()),
            Some(Err(problems)) => (None, problems.0),
            None => self.form.check(),
        }
    }

    /// Whether `edited` has overrides by fingerprint, and another key than they were made for.
    pub fn strands_overrides(&self, edited: &Rule) -> bool {
        self.saved_key.as_ref().is_some_and(|key| *key != edited.key)
            && edited.overrides.iter().any(|entry| entry.fingerprint.is_some())
    }

    fn as_form(&self) -> Option<Form> {
        match &self.yaml {
            Some(yaml) if self.is_yaml_edited() => read(yaml).ok().as_ref().map(Form::of),
            _ => Some(self.form.clone()),
        }
    }

    fn is_yaml_edited(&self) -> bool {
        self.yaml.as_ref().is_some_and(|yaml| *yaml != self.form_as_yaml())
    }

    fn form_as_yaml(&self) -> String {
        let document = self.form.document();
        read::<Rule>(&document.to_string())
            .map_or_else(|_| to_yaml(&document), |rule| to_yaml(&rule))
    }
}

#[cfg(test)]
mod tests;
