//! The work in progress, and the inputs bound to it.

use std::{collections::BTreeMap, net::Ipv4Addr, sync::Mutex};

use leptos::prelude::*;
use penstock_engine::rules::{parse_rule, read, to_yaml};
use penstock_protocol::{
    rules::{KeyPart, Problem, Rule},
    sync::Revision,
};

use super::guard_draft;
use crate::{
    app::app,
    browser,
    kit::*,
    model::{
        form::{Form, OverrideRow, problem_at},
        route::Screen,
    },
};

/// Unsaved drafts whose screen was left, by the rule's name, so that a look elsewhere loses nothing.
static SET_ASIDE: Mutex<BTreeMap<String, Draft>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Default)]
pub struct Draft {
    pub form: Form,
    /// The form as it was last filled from a rule.
    pub filled: Form,
    /// The text, while the YAML view is open.
    pub yaml: Option<String>,
    /// The saved rule that this will replace, and the revision in which it was read.
    pub base: Option<Rule>,
    pub revision: Revision,
    /// Until the first try at saving, an input that is still empty is no error.
    pub submitted: bool,
    pub finished: bool,
    /// It was set aside on an earlier visit.
    pub restored: bool,
    pub overrides_shown: usize,
}

#[derive(Clone, PartialEq)]
pub struct Checked {
    /// Present as soon as it can be described, which may be before it has a name.
    pub rule: Option<Rule>,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Copy)]
pub struct Editor {
    pub draft: RwSignal<Draft>,
    pub checked: Memo<Checked>,
    /// Those of the problems that it is time to show.
    pub problems: Memo<Vec<Problem>>,
}

impl Draft {
    /// None if the address names a rule that does not exist.
    pub fn for_address() -> Option<Self> {
        let (route, rules) = (app().route.get_untracked(), app().rules.get_untracked()?);
        let name = if let Screen::Edit(name) = &route.screen { name.as_str() } else { "" };
        let kept = SET_ASIDE.lock().ok().and_then(|mut drafts| drafts.remove(name));
        let mut draft =
            Self { form: Form::blank(), revision: rules.revision.clone(), ..Self::default() };
        if let Some(original) = rules.find(route.param("from")) {
            draft.replace(&Rule { name: format!("{}-copy", original.name), ..original.clone() });
        } else if let Some(kept) = kept {
            draft = Self { restored: true, ..kept };
        } else if !name.is_empty() {
            draft.base = Some(rules.find(name)?.clone());
            draft.replace(rules.find(name)?);
        }
        if !route.param("override").is_empty() {
            draft.add_override(route.param("override"), route.param("label"));
            ["override", "label"].iter().for_each(|name| app().set_param(name, ""));
            browser::focus(".override [aria-label='Limit for them']");
        }
        Some(draft)
    }

    /// First in the list, since the first that fits applies. An address is easier to read later
    /// than its fingerprint.
    fn add_override(&mut self, fingerprint: &str, label: &str) {
        let by_address = self.base.as_ref().is_some_and(|rule| rule.key == [KeyPart::Ip]);
        let row = match label.parse::<Ipv4Addr>() {
            Ok(_) if by_address => OverrideRow::by("key", label),
            _ => OverrideRow::by("fingerprint", fingerprint),
        };
        self.show_yaml(false);
        let rows = &mut self.form.overrides;
        let existing = rows.iter().position(|own| (&own.by, &own.client) == (&row.by, &row.client));
        let row = existing.map_or(row, |index| rows.remove(index));
        rows.insert(0, row);
    }

    pub fn replace(&mut self, rule: &Rule) {
        self.form = Form::of(rule);
        self.filled = self.form.clone();
        self.yaml = self.yaml.as_ref().map(|_| to_yaml(rule));
    }

    /// YAML that cannot be read stays open, with its problem beside it.
    pub fn show_yaml(&mut self, show: bool) {
        match (&self.yaml, show) {
            (None, true) => self.yaml = Some(self.form_as_yaml()),
            (Some(yaml), false) if *yaml == self.form_as_yaml() => self.yaml = None,
            (Some(yaml), false) => {
                if let Ok(rule) = read(yaml) {
                    self.yaml = None;
                    self.replace(&rule);
                }
            }
            _ => (),
        }
    }

    fn form_as_yaml(&self) -> String {
        let document = self.form.document();
        read::<Rule>(&document.to_string())
            .map_or_else(|_| to_yaml(&document), |rule| to_yaml(&rule))
    }

    fn is_unsaved(&self) -> bool {
        let untouched = self.base.as_ref().map_or_else(Form::blank, Form::of);
        let yaml_edited = self.yaml.as_ref().is_some_and(|yaml| *yaml != self.form_as_yaml());
        !self.finished && (self.form != untouched || yaml_edited)
    }

    fn check(&self) -> Checked {
        let (rule, mut problems) = match self.yaml.as_deref().map(parse_rule) {
            Some(Ok(rule)) => (Some(rule), Vec::new()),
            Some(Err(problems)) => (None, problems.0),
            None => self.form.check(),
        };
        let is_own = |name: &str| self.base.as_ref().is_some_and(|base| base.name == name);
        let taken =
            |name: &str| app().rules.read().as_ref().is_some_and(|it| it.find(name).is_some());
        if !self.finished
            && rule.as_ref().is_some_and(|rule| !is_own(&rule.name) && taken(&rule.name))
        {
            problems.push(Problem::new("name", "another rule has this name"));
        }
        Checked { rule, problems }
    }
}

impl Editor {
    pub fn open(draft: Draft) -> Self {
        let name = draft.base.as_ref().map(|rule| rule.name.clone()).unwrap_or_default();
        let draft = RwSignal::new(draft);
        guard_draft(move || draft.read_untracked().is_unsaved());
        on_cleanup(move || {
            let unsaved = draft.try_get_untracked().filter(Draft::is_unsaved);
            if let (Some(unsaved), Ok(mut drafts)) = (unsaved, SET_ASIDE.lock()) {
                drafts.insert(name, unsaved);
            }
        });
        let checked = Memo::new(move |_| draft.read().check());
        let problems = Memo::new(move |_| {
            let draft = draft.read();
            let premature = |problem: &Problem| {
                let unfilled = matches!(&*problem.path, "name" | "limit")
                    && draft.form.get(&problem.path).is_empty();
                unfilled && draft.yaml.is_none() && !draft.submitted
            };
            checked.read().problems.iter().filter(|problem| !premature(problem)).cloned().collect()
        });
        Self { draft, checked, problems }
    }

    pub fn leave(self, to: Screen) {
        self.draft.try_update(|draft| draft.finished = true);
        app().go(to);
    }

    pub fn change(self, change: impl FnOnce(&mut Form)) {
        change(&mut self.draft.write().form);
    }

    pub fn get(self, path: &str) -> String {
        self.draft.read().form.get(path).to_owned()
    }

    pub fn problem(self, path: &str) -> Option<String> {
        problem_at(&self.problems.read(), path).map(str::to_owned)
    }

    /// The input for the field at `path`.
    pub fn input(self, label: &str, path: &str) -> Input {
        let (value, problem, path) = (self.get(path), self.problem(path), path.to_owned());
        input(label, &value, move |text| self.change(|form| form.set(&path, text)))
            .error(problem.as_deref())
    }

    pub fn line(self, label: &str, path: &str, placeholder: &str, hint: &str) -> AnyView {
        self.input(label, path).placeholder(placeholder).hint(hint).line()
    }

    /// A field that makes no sense here is left out, unless it holds something to be cleared.
    pub fn shows(self, relevant: bool, path: &str) -> bool {
        relevant || !self.get(path).is_empty() || !self.draft.read().filled.get(path).is_empty()
    }

    /// Starts open if the rule came with something in it.
    pub fn folded(self, name: &'static str, prefixes: &[&str], body: AnyView) -> AnyView {
        folded(name, self.draft.read().filled.has_any(prefixes), body)
    }

    /// The problem at `path`, for rows whose inputs have no room for it.
    pub fn error_line(self, path: &str) -> AnyView {
        self.problem(path).map_or_else(nothing, |problem| message("error", &problem))
    }
}
