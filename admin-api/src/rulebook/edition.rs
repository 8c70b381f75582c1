use std::{
    collections::HashMap,
    slice,
    sync::{Arc, OnceLock},
};

use axum::body::Bytes;
use parking_lot::Mutex;
use penstock_engine::{
    key::{KeyHash, shown_label},
    policy::{CompiledRule, Policy},
};
use penstock_protocol::{
    Fingerprint,
    api::{Key, Role},
    quota::Quota,
    rules::{Rule, RuleFile, Settings},
    sync::Revision,
};

use super::hide_secrets;

/// One revision of the rules, in the forms in which it is handed out.
pub struct Edition {
    pub revision: Revision,
    pub file: RuleFile,
    positions: HashMap<String, usize>,
    /// The start of the file's JSON, up to the first rule.
    head: String,
    /// One for each rule, shared with the edition before if the rule is unchanged.
    forms: Vec<Arc<Forms>>,
    by_group: Mutex<HashMap<String, Bytes>>,
    without_secrets: OnceLock<RuleFile>,
    /// That of the group last asked for.
    policy: Mutex<Option<(String, Arc<Policy>)>>,
}

struct Forms {
    json: String,
    compiled: OnceLock<CompiledRule>,
}

impl Edition {
    pub(super) fn new(
        revision: Revision,
        file: RuleFile,
        before: Option<&Self>,
    ) -> serde_json::Result<Self> {
        let before = before.filter(|before| before.file.settings == file.settings);
        let forms = |rule: &Rule| match before.and_then(|before| before.forms_of(rule)) {
            Some(forms) => Ok(forms.clone()),
            None => serde_json::to_string(rule)
                .map(|json| Arc::new(Forms { json, compiled: OnceLock::new() })),
        };
        let settings = if file.settings == Settings::default() {
            String::new()
        } else {
            format!(r#""settings":{},"#, serde_json::to_string(&file.settings)?)
        };
        Ok(Self {
            revision,
            positions: file.rules.iter().map(|rule| rule.name.clone()).zip(0..).collect(),
            head: format!(r#"{{{settings}"rules":["#),
            forms: file.rules.iter().map(forms).collect::<Result<_, _>>()?,
            by_group: Mutex::default(),
            without_secrets: OnceLock::new(),
            policy: Mutex::default(),
            file,
        })
    }

    /// The limit that a key gets when no request is at hand. None: unlimited.
    /// The first call compiles the rule, which blocks.
    pub fn quota_for(&self, rule: &str, key: Fingerprint, secret: Fingerprint) -> Option<Quota> {
        let position = self.position(rule)?;
        let compile = || CompiledRule::new(&self.file.rules[position], &self.file.settings);
        let rule = self.forms[position].compiled.get_or_init(compile);
        let choice = rule.limit_for_key(KeyHash::unseal(key, secret), Some(secret));
        Some(rule.tier(choice)?.quota.clone())
    }

    /// Compiles the group's rules unless they were the last asked for, which blocks.
    pub fn policy(&self, group: &str) -> Arc<Policy> {
        let mut last = self.policy.lock();
        last.take_if(|(own, _)| own != group);
        let compile = || (group.to_owned(), Arc::new(Policy::compile(&self.file, group)));
        last.get_or_insert_with(compile).1.clone()
    }

    /// None until rules are first saved.
    pub fn saved_revision(&self) -> Option<&Revision> {
        (self.revision.number > 0).then_some(&self.revision)
    }

    /// Inline rules are not known here, so they decide for themselves until rules are saved.
    pub fn shows_keys(&self, rule: &str) -> bool {
        self.saved_revision().is_none() || self.rule(rule).is_some_and(|rule| rule.show_keys)
    }

    /// Every reply passes its keys through this: a label may date from when its rule showed keys.
    pub fn present(&self, key: &mut Key) {
        key.label = shown_label(&key.label, self.shows_keys(&key.rule));
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub fn rule(&self, name: &str) -> Option<&Rule> {
        self.position(name).map(|position| &self.file.rules[position])
    }

    /// The file with `rule` in the place of the one called `name`, or else at the end.
    pub fn replacing(&self, name: &str, rule: Option<Rule>) -> RuleFile {
        let RuleFile { settings, rules } = &self.file;
        let (before, rest) = rules.split_at(self.position(name).unwrap_or(rules.len()));
        let rules = before.iter().cloned().chain(rule).chain(rest.iter().skip(1).cloned());
        RuleFile { settings: settings.clone(), rules: rules.collect() }
    }

    /// The file as someone with this role may see it. Its rules keep their positions.
    pub fn shown_to(&self, role: Role, secret: Fingerprint) -> &RuleFile {
        if role.can_edit() {
            return &self.file;
        }
        self.without_secrets.get_or_init(|| {
            let mut file = self.file.clone();
            hide_secrets(slice::from_mut(&mut file), self, secret);
            file
        })
    }

    /// The rules that one group applies. All its proxies share the one copy.
    pub fn json_for(&self, group: &str) -> Bytes {
        let write = || {
            let own = self.file.rules.iter().zip(&self.forms).filter(|(r, _)| r.applies_to(group));
            let texts: Vec<_> = own.map(|(_, forms)| &*forms.json).collect();
            Bytes::from([&self.head, &texts.join(","), "]}"].concat())
        };
        // All the groups that no rule names apply the same rules.
        let is_named = self.file.rules.iter().any(|rule| rule.groups.iter().any(|it| it == group));
        let group = if is_named { group } else { "" };
        self.by_group.lock().entry(group.to_owned()).or_insert_with(write).clone()
    }

    /// The rules that differ from those `before`, by name: their JSON, or None if they are gone.
    pub(super) fn changes_since<'a>(&'a self, before: &'a Self) -> Vec<(&'a str, Option<&'a str>)> {
        let present = self.names().map(|name| (name, self.json_of(name)));
        let removed = before.names().filter(|name| self.position(name).is_none());
        let written = present.filter(|(name, json)| *json != before.json_of(name));
        written.chain(removed.map(|name| (name, None))).collect()
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.file.rules.iter().map(|rule| &*rule.name)
    }

    fn json_of(&self, name: &str) -> Option<&str> {
        Some(&self.forms[self.position(name)?].json)
    }

    fn forms_of(&self, rule: &Rule) -> Option<&Arc<Forms>> {
        let position = self.position(&rule.name).filter(|&own| self.file.rules[own] == *rule)?;
        Some(&self.forms[position])
    }

    pub(super) fn json_bytes(&self) -> usize {
        self.head.len() + self.forms.iter().map(|forms| forms.json.len() + 1).sum::<usize>() + 2
    }
}
