//! The frame: navigation, the account, and banners that concern every screen.

use gloo_net::http::Method;
use leptos::prelude::*;

use super::{Contact, api, app, dialog, drafts, toast};
use crate::{
    browser,
    kit::*,
    model::route::{Route, Screen},
    screens,
};

const SECTIONS: [(Screen, &str, Icon); 6] = [
    (Screen::Overview, "Overview", Icon::Overview),
    (Screen::Rules, "Rules", Icon::Rules),
    (Screen::Clients, "Clients", Icon::Clients),
    (Screen::Explain, "Explain", Icon::Explain),
    (Screen::Proxies, "Proxies", Icon::Proxies),
    (Screen::History, "History", Icon::History),
];

pub fn shell() -> AnyView {
    let place = memo(|| Route::default().to(app().route.read().screen.clone()).href());
    let mut is_first = true;
    effect(move || {
        place.with(|_| dialog::close());
        document().set_title(&format!("{} · Penstock", name(&app().screen())));
        if !std::mem::take(&mut is_first) {
            window().scroll_to_with_x_and_y(0.0, 0.0);
            browser::focus("[autofocus], main:not(:focus-within)");
        }
    });
    let skip = button("Skip to content").class("skip").on(|| browser::focus("main"));
    let content = div(
        "stack",
        [
            announced("stack close", all([live(banners), live(drafts::reminders)])),
            scoped(place, screens::open),
        ],
    );
    view! {
        <div class="shell">
            <header class="side">
                {vec![skip, brand()]}
                <nav aria-label="Screens">{live(navigation)}</nav>
                {live(account)}
            </header>
            <main tabindex="-1">{vec![content, dialog::view(), toast::view()]}</main>
        </div>
    }
    .into_any()
}

fn name(screen: &Screen) -> &str {
    match screen {
        Screen::Rule(name) | Screen::Edit(name) => name,
        _ => SECTIONS.iter().find(|(own, ..)| own == section(screen)).map_or("", |found| found.1),
    }
}

fn section(screen: &Screen) -> &Screen {
    match screen {
        Screen::Rule(_) | Screen::Edit(_) | Screen::Duplicate(_) | Screen::New | Screen::File => {
            &Screen::Rules
        }
        screen => screen,
    }
}

pub fn brand() -> AnyView {
    view! { <div class="brand"><img src="icon.svg" alt="" width="24" height="24" />"Penstock"</div> }
        .into_any()
}

fn navigation() -> AnyView {
    let route = app().route.read();
    all(SECTIONS.map(|(screen, name, sign)| {
        let current = (*section(&route.screen) == screen).then_some("page");
        let href = route.to(screen).href();
        view! { <a href=href aria-current=current>{vec![icon(sign), text("", name)]}</a> }
            .into_any()
    }))
}

fn account() -> AnyView {
    let Some(session) = app().session.get() else { return nothing() };
    let sign_out = || {
        api::call(Method::DELETE, "/session").send(Box::new(|answer| match answer {
            // A fresh page holds no draft or typed key for whoever signs in next.
            Ok(_) => _ = location().reload(),
            Err(failure) => toast::error("You are still signed in", &failure.detail),
        }));
    };
    let detail = format!("{} · v{}", session.role, session.version);
    div(
        "account",
        [
            div("grow", [clipped("strong", &session.name), clipped("muted small", &detail)]),
            icon_button(Icon::Theme, "Switch between light and dark").on(browser::switch_theme),
            icon_button(Icon::SignOut, "Sign out").on(sign_out),
        ],
    )
}

pub fn absence() -> AnyView {
    let Contact::Lost { at } = app().contact.get() else { return nothing() };
    let detail = format!(
        "Nothing here has been updated since {}. Proxies keep enforcing their rules, and this page \
         catches up by itself.",
        browser::second(at)
    );
    notice(Level::Error, "The server cannot be reached", &detail, Vec::new())
}

fn banners() -> AnyView {
    let Some(session) = app().session.get() else { return nothing() };
    let mut banners = vec![absence()];
    if let Some(error) = &session.storage_error {
        let detail = format!("Edits fail until this is fixed; proxies keep their rules. {error}");
        banners.push(notice(Level::Error, "The database cannot be written", &detail, Vec::new()));
    }
    if let Some(file) = &session.rules_file
        && let Some(error) = &file.error
    {
        let cause = file.problems.first().map_or(error.clone(), ToString::to_string);
        let headline = format!("{} is not in force; the last good rules are", file.path);
        banners.push(notice(Level::Error, &headline, &cause, Vec::new()));
    }
    all(banners)
}
