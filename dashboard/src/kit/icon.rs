use leptos::prelude::*;

#[derive(Clone, Copy)]
pub enum Icon {
    Overview,
    Rules,
    Clients,
    Explain,
    Proxies,
    History,
    Plus,
    Close,
    Check,
    Up,
    Edit,
    Copy,
    Pause,
    Play,
    Info,
    Warning,
    Theme,
    SignOut,
}

/// Strokes on a grid of 16 by 16.
pub fn icon(icon: Icon) -> AnyView {
    let path = match icon {
        Icon::Overview => "M2 2.5v11h12M4.5 10l2.8-4 2.4 2.5L13.5 4",
        Icon::Rules => "M2 4.5h6m3 0h3M2 11.5h3m3 0h6M9.5 2.5v4M6.5 9.5v4",
        Icon::Clients => {
            "M6 7.5a2.5 2.5 0 1 0 0-5 2.5 2.5 0 0 0 0 5M1.5 13.5c0-5 9-5 9 0M11 2.8c2 .8 2 3.6 0 4.4M12.5 10c1.3.6 2 1.8 2 3.5"
        }
        Icon::Explain => "M7 12A5 5 0 1 0 7 2a5 5 0 0 0 0 10M10.7 10.7 14 14M5 7l1.5 1.5L9 5.7",
        Icon::Proxies => "M2 2.5h12v4.5H2zM2 9h12v4.5H2zM4.5 4.75h.5M4.5 11.25h.5",
        Icon::History => "M2.2 9A5.9 5.9 0 1 0 2.7 5.5M2.3 2.5v3.2h3.2M8 5v3.2l2.2 1.3",
        Icon::Plus => "M8 3.5v9M3.5 8h9",
        Icon::Close => "M4.5 4.5l7 7m0-7-7 7",
        Icon::Check => "M3 8.5l3.3 3.3L13 4.5",
        Icon::Up => "M8 13V3.5M4 7.5l4-4 4 4",
        Icon::Edit => "M2.5 13.5l.7-3.2 8-8 2.5 2.5-8 8zM9.5 4l2.5 2.5",
        Icon::Copy => "M5.5 5.5h8v8h-8zM10.5 3.5v-1h-8v8h1",
        Icon::Pause => "M5.5 3.5v9m5-9v9",
        Icon::Play => "M5 3v10l8-5z",
        Icon::Info => "M8 14A6 6 0 1 0 8 2a6 6 0 0 0 0 12M8 7.5V11M8 5v.2",
        Icon::Warning => "M8 2 1.5 13.5h13zM8 6.5v3M8 11.4v.2",
        Icon::Theme => "M13.5 9.5a5.8 5.8 0 1 1-7-7 5 5 0 0 0 7 7",
        Icon::SignOut => "M6.5 2.5h-4v11h4M6.5 8H14m-3-3 3 3-3 3",
    };
    view! { <svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=path /></svg> }
        .into_any()
}
