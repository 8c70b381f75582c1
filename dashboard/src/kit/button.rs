use std::rc::Rc;

use leptos::prelude::*;

use super::{Class, Icon, icon};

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

/// A button that opens the file picker, and hands over the chosen file's text, or why it cannot.
pub fn file_button(
    label: &'static str,
    most_bytes: usize,
    read: impl Fn(Result<String, String>) + 'static,
) -> AnyView {
    let read = Rc::new(read);
    let chosen = move |event: leptos::ev::Event| {
        let picker: web_sys::HtmlInputElement = event_target(&event);
        let Some(file) = picker.files().and_then(|files| files.get(0)) else { return };
        let read = read.clone();
        wasm_bindgen_futures::spawn_local(async move {
            read(text_of(&file, most_bytes).await);
            picker.set_value("");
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

async fn text_of(file: &web_sys::File, most_bytes: usize) -> Result<String, String> {
    if file.size() > most_bytes as f64 {
        return Err(format!("It is larger than {} MiB.", most_bytes >> 20));
    }
    let bytes = wasm_bindgen_futures::JsFuture::from(file.array_buffer()).await;
    let bytes = js_sys::Uint8Array::new(&bytes.map_err(|_| "It cannot be read.")?).to_vec();
    String::from_utf8(bytes).map_err(|_| "It is not UTF-8: save it in that encoding.".to_owned())
}
