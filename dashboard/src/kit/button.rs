use std::rc::Rc;

use leptos::prelude::*;

use super::{Class, Icon, OnText, icon};

#[must_use]
pub struct Button {
    class: Class,
    label: String,
    icon: Option<Icon>,
    /// What a screen reader says, where the label alone is not enough.
    spoken: Option<String>,
    disabled: bool,
}

pub fn button(label: &str) -> Button {
    Button { class: "", label: label.to_owned(), icon: None, spoken: None, disabled: false }
}

pub fn icon_button(icon: Icon, spoken: &str) -> Button {
    button("").class("quiet square").icon(icon).spoken(spoken)
}

pub fn add_button(label: &str) -> Button {
    button(label).class("add").icon(Icon::Plus)
}

impl Button {
    pub fn class(self, class: Class) -> Self {
        Self { class, ..self }
    }

    pub fn icon(self, icon: Icon) -> Self {
        Self { icon: Some(icon), ..self }
    }

    pub fn spoken(self, spoken: &str) -> Self {
        Self { spoken: Some(spoken.to_owned()), ..self }
    }

    pub fn disabled(self, disabled: bool) -> Self {
        Self { disabled, ..self }
    }

    pub fn on(self, click: impl Fn() + 'static) -> AnyView {
        self.build("button", Box::new(click))
    }

    /// Sends the form that it stands in.
    pub fn submit(self) -> AnyView {
        self.build("submit", Box::new(|| ()))
    }

    pub fn to(self, href: String) -> AnyView {
        let (class, title) = (format!("button {}", self.class), self.spoken.clone());
        view! {
            <a class=class href=href aria-label=self.spoken title=title>
                {self.icon.map(icon)}
                {self.label}
            </a>
        }
        .into_any()
    }

    fn build(self, kind: &'static str, click: Box<dyn Fn()>) -> AnyView {
        let (class, title) = (format!("button {}", self.class), self.spoken.clone());
        view! {
            <button
                type=kind
                class=class
                aria-label=self.spoken
                title=title
                disabled=self.disabled
                on:click=move |_| click()
            >
                {self.icon.map(icon)}
                {self.label}
            </button>
        }
        .into_any()
    }
}

/// A button that opens the file picker, and hands over the chosen file's text.
pub fn file_button(label: &'static str, read: impl Fn(String) + 'static) -> AnyView {
    let read: OnText = Rc::new(read);
    let chosen = move |event: leptos::ev::Event| {
        let picker: web_sys::HtmlInputElement = event_target(&event);
        let Some(file) = picker.files().and_then(|files| files.get(0)) else { return };
        let read = read.clone();
        wasm_bindgen_futures::spawn_local(async move {
            let text = wasm_bindgen_futures::JsFuture::from(file.text()).await;
            picker.set_value("");
            if let Some(text) = text.ok().and_then(|text| text.as_string()) {
                read(text);
            }
        });
    };
    view! {
        <label class="button">
            {label}
            <input class="unseen" type="file" accept=".yaml,.yml,.json" on:change=chosen />
        </label>
    }
    .into_any()
}
