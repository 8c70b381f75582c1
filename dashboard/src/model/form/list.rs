//! Lists typed on one line: `GET, POST`. An entry in double quotes may hold anything.

pub struct Entry {
    pub text: String,
    pub quoted: bool,
}

pub fn entries(line: &str) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut rest = line;
    loop {
        rest = rest.trim_start_matches(|letter: char| letter == ',' || letter.is_whitespace());
        if rest.is_empty() {
            return entries;
        }
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
        let (entry, length) = match strings.next() {
            Some(Ok(text)) => (Entry { text, quoted: true }, strings.byte_offset()),
            _ => {
                let length = rest.find(',').unwrap_or(rest.len());
                (Entry { text: rest[..length].trim_end().to_owned(), quoted: false }, length)
            }
        };
        entries.push(entry);
        rest = &rest[length..];
    }
}

pub fn split(line: &str) -> Vec<String> {
    entries(line).into_iter().map(|entry| entry.text).collect()
}

pub fn join(entries: &[String]) -> String {
    let written = |entry: &String| {
        let plain = !matches!(&**entry, "" | "*")
            && entry.trim() == entry
            && !entry.contains([',', '"', '\n', '\r'])
            && !entry.contains(" /");
        if plain { entry.clone() } else { serde_json::Value::from(&**entry).to_string() }
    };
    entries.iter().map(written).collect::<Vec<_>>().join(", ")
}
