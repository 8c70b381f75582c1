//! The draft that is open, and the inputs bound to it.

use leptos::prelude::*;
use penstock_protocol::rules::{Problem, Rule};

use crate::{
    app::{app, drafts::Draft},
    kit::*,
    model::{
        draft::RuleDraft,
        form::{Form, problem_at},
    },
};

#[derive(Clone, PartialEq)]
pub struct Checked {
    /// Present as soon as it can be described, which may be before it has a name.
    pub rule: Option<Rule>,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Copy)]
pub struct Editor {
    pub draft: RwSignal<RuleDraft>,
    pub checked: Memo<Checked>,
    /// Those of the problems that it is time to show.
    pub problems: Memo<Vec<Problem>>,
}

impl Draft for RuleDraft {
    fn is_unsaved(&self) -> bool {
        self.is_edited()
    }
}

fn check(draft: &RuleDraft) -> Checked {
    let (rule, mut problems) = draft.check();
    let is_own = |name: &str| draft.base.as_ref().is_some_and(|base| base.name == name);
    let taken = |name: &str| app().rules.read().as_ref().is_some_and(|it| it.find(name).is_some());
    if rule.as_ref().is_some_and(|rule| !is_own(&rule.name) && taken(&rule.name)) {
        problems.push(Problem::new("name", "another rule has this name"));
    }
    Checked { rule, problems }
}

impl Editor {
    pub fn open(draft: RwSignal<RuleDraft>) -> Self {
        let checked = memo(move || check(&draft.read()));
        let problems = memo(move || {
            let draft = draft.read();
            let mut unfilled = draft.form.unfilled_limits();
            unfilled.extend(draft.form.get("name").is_empty().then(|| "name".to_owned()));
            let is_early = draft.yaml.is_none() && !draft.submitted;
            let premature = |problem: &Problem| is_early && unfilled.contains(&problem.path);
            checked.read().problems.iter().filter(|problem| !premature(problem)).cloned().collect()
        });
        Self { draft, checked, problems }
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
