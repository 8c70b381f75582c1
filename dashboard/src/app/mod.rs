//! What every screen shares: the address, the session, the rules, and the frame around them.

pub mod api;
pub mod dialog;
pub mod drafts;
pub mod edit;
pub mod poll;
pub mod toast;

mod shell;
mod sign_in;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use leptos::{ev, prelude::*};
use penstock_protocol::{
    api::{FleetHealth, Role, Session},
    rules::{Rule, RuleFile},
    sync::Revision,
};

use crate::{
    browser,
    kit::*,
    model::route::{self, Route, Screen},
};

pub struct App {
    pub route: RwSignal<Route>,
    pub session: RwSignal<Option<Session>>,
    /// Parts of the session, which unlike it do not change every second.
    pub fleet: Memo<FleetHealth>,
    pub can_act: Memo<bool>,
    pub can_edit_rules: Memo<bool>,
    pub rules: RwSignal<Option<Arc<Rules>>>,
    pub paused: RwSignal<bool>,
    contact: RwSignal<Contact>,
    /// Seconds for which the page has been in view.
    tick: RwSignal<u64>,
    /// Rises with each change to the server's state, so that everything is fetched again.
    edits: RwSignal<u64>,
    dialog: dialog::State,
    drafts: drafts::State,
    toast: RwSignal<Option<toast::Toast>>,
}

pub struct Rules {
    pub file: RuleFile,
    pub revision: Revision,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Contact {
    NotYet,
    Made,
    Lost { at: u64 },
}

/// First called by [`root`], whose signals live as long as the page.
pub fn app() -> &'static App {
    static APP: LazyLock<App> = LazyLock::new(App::new);
    &APP
}

impl App {
    fn new() -> Self {
        let session = RwSignal::new(None::<Session>);
        let holds =
            |test: fn(&Session) -> bool| memo(move || session.read().as_ref().is_some_and(test));
        let fleet = move || session.read().as_ref().map(|session| session.fleet.clone());
        Self {
            route: RwSignal::default(),
            session,
            fleet: memo(move || fleet().unwrap_or_default()),
            can_act: holds(|session| session.role.can_edit()),
            can_edit_rules: holds(|it| it.role.can_edit() && it.rules_file.is_none()),
            rules: RwSignal::new(None),
            paused: RwSignal::new(false),
            contact: RwSignal::new(Contact::NotYet),
            tick: RwSignal::new(0),
            edits: RwSignal::new(0),
            dialog: dialog::State::default(),
            drafts: RwSignal::default(),
            toast: RwSignal::new(None),
        }
    }

    /// The server's time when it last answered, so that the browser's clock need not be right.
    pub fn now(&self) -> u64 {
        self.session.read_untracked().as_ref().map_or(0, |session| session.now_ms)
    }

    pub fn is_away(&self) -> bool {
        matches!(self.contact.get_untracked(), Contact::Lost { .. })
    }

    pub fn rule(&self, name: &str) -> Option<Rule> {
        self.rules.get()?.find(name).cloned()
    }

    /// How many live proxies apply the rule.
    pub fn proxies_of(&self, rule: &Rule) -> u32 {
        let fleet = self.fleet.read();
        fleet.groups.iter().filter(|it| rule.applies_to(&it.name)).map(|group| group.live).sum()
    }

    pub fn screen(&self) -> Screen {
        self.route.read_untracked().screen.clone()
    }

    pub fn href(&self, screen: Screen) -> String {
        self.route.read().to(screen).href()
    }

    pub fn go(&self, screen: Screen) {
        _ = location().set_hash(&self.route.read_untracked().to(screen).href());
    }

    pub fn param(&self, name: &str) -> String {
        self.route.read().param(name).to_owned()
    }

    pub fn set_param(&self, name: &str, value: &str) {
        let route = self.route.get_untracked().with(name, value);
        browser::replace_hash(&route.href());
        self.route.set(route);
    }

    pub fn refresh(&self) {
        self.edits.update(|edits| *edits += 1);
    }
}

impl Rules {
    pub fn find(&self, name: &str) -> Option<&Rule> {
        self.file.rules.iter().find(|rule| rule.name == name)
    }
}

pub fn root() -> AnyView {
    let app = app();
    read_address();
    window_event_listener(ev::hashchange, |_| read_address());
    let tick = || {
        if !document().hidden() {
            app.tick.update(|tick| *tick += 1);
        }
    };
    set_interval(tick, Duration::from_secs(1));
    watch_session();
    watch_rules();
    drafts::guard();
    let stage = memo(|| match (app.session.read().is_some(), app.contact.get()) {
        (true, _) => "signed in".to_owned(),
        (false, Contact::NotYet) => String::new(),
        (false, _) => "signed out".to_owned(),
    });
    scoped(stage, || match (self::app().session.get(), self::app().contact.get()) {
        (Some(_), _) => shell::shell(),
        (None, Contact::NotYet) => nothing(),
        (None, _) => sign_in::screen(),
    })
}

fn read_address() {
    let hash = browser::hash();
    if let Some(token) = route::sign_in_token(&hash) {
        browser::replace_hash("#/");
        sign_in::attempt(token);
    }
    app().route.set(Route::parse(&hash));
}

/// Asks each second, paused or not: the answer tells whether the server is there.
fn watch_session() {
    let waiting = StoredValue::new(false);
    effect(move || {
        let app = app();
        app.tick.track();
        app.edits.track();
        if waiting.get_value() || sign_in::is_under_way() {
            return;
        }
        waiting.set_value(true);
        api::get("/session").then(move |answer: Result<Option<Session>, _>| {
            waiting.set_value(false);
            let before = app.contact.get_untracked();
            let contact = match answer {
                Ok(session) => {
                    app.session.set(session);
                    Contact::Made
                }
                Err(failure) if failure.status == 401 => Contact::Made,
                Err(_) if app.is_away() => before,
                Err(_) => Contact::Lost { at: browser::now() },
            };
            if contact != before {
                app.contact.set(contact);
            }
        });
    });
}

fn watch_rules() {
    let newest = memo(|| app().session.read().as_ref().map(|it| (it.revision.clone(), it.role)));
    let mut role_before = None::<Role>;
    effect(move || {
        let role = newest.read().as_ref().map(|(_, role)| *role);
        // A viewer's copy has its secrets hidden, so no other role may keep it.
        if role_before != role {
            app().rules.set(None);
        }
        if role_before.is_some() {
            app().refresh();
        }
        role_before = role;
    });
    let store = |answer: Result<api::Answer, _>| {
        let answer = answer?;
        let revision = answer.etag.as_deref().and_then(Revision::from_etag);
        let known = || app().session.get_untracked().map(|session| session.revision);
        let revision = revision.or_else(known).unwrap_or_default();
        if app().rules.read_untracked().as_ref().is_none_or(|rules| rules.revision != revision) {
            app().rules.set(Some(Arc::new(Rules { file: answer.read()?, revision })));
        }
        Ok(())
    };
    let call = move || newest.read().is_some().then(|| api::get("/rules"));
    poll::repeat(poll::Pace::OnChange, Box::new(call), Box::new(store));
}
