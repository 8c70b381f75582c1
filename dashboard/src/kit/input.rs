//! Inputs. Each shows the value that it is given, and reports what the user does.

use std::rc::Rc;

use leptos::prelude::*;

use super::{Class, div, message, text, when};

type OnText = Rc<dyn Fn(String)>;

pub fn form(class: Class, children: Vec<AnyView>, submit: impl Fn() + 'static) -> AnyView {
    fn build(class: Class, children: Vec<AnyView>, submit: Box<dyn Fn()>) -> AnyView {
        let submit = move |event: leptos::ev::SubmitEvent| {
            event.prevent_default();
            submit();
        };
        view! { <form class=class novalidate on:submit=submit>{children}</form> }.into_any()
    }
    build(class, children, Box::new(submit))
}

/// Names a set of controls for screen readers, and can lock them all.
pub fn group(class: Class, name: &str, locked: bool, children: Vec<AnyView>) -> AnyView {
    let name = name.to_owned();
    view! { <fieldset class=class aria-label=name disabled=locked>{children}</fieldset> }.into_any()
}

/// One control for a text value. It starts as a line of text; its last method gives its shape.
#[must_use]
pub struct Input {
    name: String,
    value: String,
    change: OnText,
    placeholder: String,
    hint: String,
    error: Option<String>,
    labelled: bool,
}

pub fn input(name: &str, value: &str, change: impl Fn(String) + 'static) -> Input {
    Input::new(name, value, Rc::new(change))
}

impl Input {
    fn new(name: &str, value: &str, change: OnText) -> Self {
        let (name, value) = (name.to_owned(), value.to_owned());
        let (placeholder, hint) = (String::new(), String::new());
        Self { name, value, change, placeholder, hint, error: None, labelled: true }
    }

    pub fn placeholder(self, placeholder: &str) -> Self {
        Self { placeholder: placeholder.to_owned(), ..self }
    }

    pub fn hint(self, hint: &str) -> Self {
        Self { hint: hint.to_owned(), ..self }
    }

    pub fn error(self, error: Option<&str>) -> Self {
        Self { error: error.map(str::to_owned), ..self }
    }

    /// Leaves only the control, for a row whose context says what it is.
    pub fn bare(self) -> Self {
        Self { labelled: false, ..self }
    }

    pub fn line(self) -> AnyView {
        self.typed("text")
    }

    /// `kind` is the input's HTML type.
    pub fn typed(self, kind: &'static str) -> AnyView {
        let change = self.change.clone();
        let control = view! {
            <input
                class="input"
                type=kind
                autocomplete="off"
                autocapitalize="off"
                spellcheck="false"
                aria-label=self.name.clone()
                aria-invalid=self.invalid()
                aria-description=self.description()
                placeholder=self.placeholder.clone()
                prop:value=self.value.clone()
                on:input=move |event| change(event_target_value(&event))
            />
        };
        self.framed(control.into_any())
    }

    pub fn area(self, class: Class) -> AnyView {
        let change = self.change.clone();
        let control = view! {
            <textarea
                class=format!("input {class}")
                spellcheck="false"
                aria-label=self.name.clone()
                aria-invalid=self.invalid()
                aria-description=self.description()
                placeholder=self.placeholder.clone()
                prop:value=self.value.clone()
                on:input=move |event| change(event_target_value(&event))
            />
        };
        self.framed(control.into_any())
    }

    /// `options` are (value, label).
    pub fn select(self, options: &[(&str, &str)]) -> AnyView {
        let option = |(value, label): &(&str, &str)| {
            let (chosen, value) = (*value == self.value, value.to_string());
            view! { <option value=value prop:selected=chosen>{label.to_string()}</option> }
        };
        let change = self.change.clone();
        let control = view! {
            <select
                class="input"
                aria-label=self.name.clone()
                aria-invalid=self.invalid()
                aria-description=self.description()
                on:change=move |event| change(event_target_value(&event))
            >
                {options.iter().map(option).collect::<Vec<_>>()}
            </select>
        };
        self.framed(control.into_any())
    }

    /// A row of buttons, one pressed. `options` are (value, label).
    pub fn segments(self, options: &[(&str, &str)]) -> AnyView {
        let segment = |(value, label): &(&str, &str)| {
            let pressed = if *value == self.value { "true" } else { "false" };
            let (change, chosen) = (self.change.clone(), value.to_string());
            let choose = move |_| change(chosen.clone());
            view! {
                <button type="button" value=value.to_string() aria-pressed=pressed on:click=choose>
                    {label.to_string()}
                </button>
            }
            .into_any()
        };
        group("segments", &self.name, false, options.iter().map(segment).collect())
    }

    /// The value is `true`, or empty.
    pub fn checkbox(self) -> AnyView {
        let (change, checked) = (self.change.clone(), !self.value.is_empty());
        let toggle = move |_| change(if checked { String::new() } else { "true".to_owned() });
        let control = view! {
            <label class="check">
                <input type="checkbox" prop:checked=checked on:change=toggle />
                {self.name.clone()}
            </label>
        };
        div("field whole", [div("", [control.into_any(), self.note()])])
    }

    /// The value is a whole number from 0 to `most`; the hint is what it stands for.
    pub fn slider(self, most: u32) -> AnyView {
        view! {
            <input
                type="range"
                max=most.to_string()
                aria-label=self.name
                aria-valuetext=self.hint
                prop:value=self.value
                on:input=move |event| (self.change)(event_target_value(&event))
            />
        }
        .into_any()
    }

    fn invalid(&self) -> &'static str {
        if self.error.is_some() { "true" } else { "false" }
    }

    fn description(&self) -> String {
        self.error.clone().unwrap_or_else(|| self.hint.clone())
    }

    fn note(&self) -> AnyView {
        match &self.error {
            Some(error) => message("error", error),
            None => when(!self.hint.is_empty(), || message("hint", &self.hint)),
        }
    }

    fn framed(&self, control: AnyView) -> AnyView {
        if !self.labelled {
            return control;
        }
        let label = view! { <label>{vec![text("", &self.name), control]}</label> };
        div("field", [label.into_any(), self.note()])
    }
}
