use std::sync::LazyLock;

use leptos::prelude::*;
use penstock_protocol::api::{Session, SignIn};

use super::{Contact, api, app, shell};
use crate::{browser, kit::*};

#[derive(Clone, Default, PartialEq)]
enum Attempt {
    #[default]
    None,
    UnderWay,
    Refused(String),
}

static ATTEMPT: LazyLock<ArcRwSignal<Attempt>> = LazyLock::new(ArcRwSignal::default);

pub fn is_under_way() -> bool {
    ATTEMPT.get_untracked() == Attempt::UnderWay
}

pub fn attempt(token: String) {
    ATTEMPT.set(Attempt::UnderWay);
    api::post("/session", &SignIn { token }).then(|answer: Result<Session, _>| match answer {
        Ok(session) => {
            ATTEMPT.set(Attempt::None);
            app().session.set(Some(session));
            app().contact.set(Contact::Made);
        }
        Err(failure) => {
            ATTEMPT.set(Attempt::Refused(failure.detail));
            app().refresh();
        }
    });
}

pub fn screen() -> AnyView {
    document().set_title("Sign in · Penstock");
    browser::focus("input");
    let token = RwSignal::new(String::new());
    let body = live(move || {
        let refusal = match ATTEMPT.get() {
            Attempt::Refused(reason) => Some(reason),
            _ => None,
        };
        let field = input("Token", &token.read(), move |typed| token.set(typed))
            .hint("Or open the link that `penstock serve` printed when it started.")
            .error(refusal.as_deref());
        let children = vec![
            shell::brand(),
            title("Sign in"),
            shell::absence(),
            announced("", field.typed("password")),
            button("Sign in").class("primary").submit(),
        ];
        form("card stack", children, move || attempt(token.get_untracked().trim().to_owned()))
    });
    view! { <main class="sign-in">{body}</main> }.into_any()
}
