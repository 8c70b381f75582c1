//! The few things asked of the browser itself.

use js_sys::Date;
use leptos::prelude::*;
use wasm_bindgen::prelude::*;
use web_sys::{Element, HtmlAnchorElement, HtmlElement, ResizeObserver};

use crate::model::route::encode;

pub fn now() -> u64 {
    Date::now() as u64
}

fn date(time: u64) -> Date {
    Date::new(&(time as f64).into())
}

/// How far local time is ahead of UTC, in milliseconds.
pub fn utc_offset(time: u64) -> i64 {
    date(time).get_timezone_offset() as i64 * -60_000
}

/// `14:05`.
pub fn minute(time: u64) -> String {
    let date = date(time);
    format!("{:02}:{:02}", date.get_hours(), date.get_minutes())
}

/// `14:05:09`.
pub fn second(time: u64) -> String {
    format!("{}:{:02}", minute(time), date(time).get_seconds())
}

/// `2 Jan`.
pub fn day(time: u64) -> String {
    const MONTHS: [&str; 12] =
        ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
    let date = date(time);
    format!("{} {}", date.get_date(), MONTHS[date.get_month() as usize % 12])
}

/// `2 Jan, 14:05:09`, with the year unless it is this one.
pub fn moment(time: u64) -> String {
    match date(time).get_full_year() {
        year if year == date(now()).get_full_year() => format!("{}, {}", day(time), second(time)),
        year => format!("{} {year}, {}", day(time), second(time)),
    }
}

pub fn hash() -> String {
    location().hash().unwrap_or_default()
}

/// Changes the address without adding to the browser's history.
pub fn replace_hash(hash: &str) {
    if let Ok(history) = window().history() {
        _ = history.replace_state_with_url(&JsValue::NULL, "", Some(hash));
    }
}

/// False where the browser withholds the clipboard, as on plain HTTP beyond loopback.
pub fn copy(text: &str) -> bool {
    let allowed = window().is_secure_context();
    if allowed {
        _ = window().navigator().clipboard().write_text(text);
    }
    allowed
}

pub fn download(name: &str, text: &str) {
    if let Ok(link) = document().create_element("a") {
        let link: HtmlAnchorElement = link.unchecked_into();
        link.set_href(&format!("data:application/yaml;charset=utf-8,{}", encode(text)));
        link.set_download(name);
        link.click();
    }
}

/// Whether any element fits the CSS selector.
pub fn has(selector: &str) -> bool {
    matches!(document().query_selector(selector), Ok(Some(_)))
}

/// Moves the focus once the page has caught up with its signals.
pub fn focus(selector: &'static str) {
    request_animation_frame(move || {
        if let Ok(Some(element)) = document().query_selector(selector) {
            _ = element.unchecked_into::<HtmlElement>().focus();
        }
    });
}

/// Keeps `size` equal to the element's width and height for as long as the current owner lives.
pub fn measure(element: Element, size: RwSignal<(u32, u32)>) {
    let measured = element.clone();
    let report = Closure::<dyn Fn()>::new(move || {
        size.try_set((measured.client_width() as u32, measured.client_height() as u32));
    });
    if let Ok(observer) = ResizeObserver::new(report.as_ref().unchecked_ref()) {
        observer.observe(&element);
        StoredValue::new_local(Watch { observer, _report: report });
    }
}

struct Watch {
    observer: ResizeObserver,
    _report: Closure<dyn Fn()>,
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.observer.disconnect();
    }
}

const THEME: &str = "penstock-theme";

/// Applies the theme that the user chose here before. Without one, the system's holds.
pub fn restore_theme() {
    let storage = window().local_storage().ok().flatten();
    if let Some(theme) = storage.and_then(|storage| storage.get_item(THEME).ok().flatten()) {
        set_theme(&theme);
    }
}

pub fn switch_theme() {
    let chosen = document().document_element().and_then(|root| root.get_attribute("data-theme"));
    let system = window().match_media("(prefers-color-scheme: dark)").ok().flatten();
    let dark = chosen.map_or(system.is_some_and(|query| query.matches()), |theme| theme == "dark");
    let theme = if dark { "light" } else { "dark" };
    set_theme(theme);
    if let Ok(Some(storage)) = window().local_storage() {
        _ = storage.set_item(THEME, theme);
    }
}

fn set_theme(theme: &str) {
    if let Some(root) = document().document_element() {
        _ = root.set_attribute("data-theme", theme);
    }
}
