//! What rules read from a request comes out the same in any spelling, and no bytes cause a panic.

use penstock_engine::{
    request::{Headers, Path, Request, verified_claim},
    testing::{Describe, get},
};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::seeded;

/// A text, and a spelling of it with all but some of its letters and digits escaped.
fn spelled(characters: &'static str) -> impl Strategy<Value = (String, String)> {
    let characters: Vec<char> = characters.chars().collect();
    vec((select(characters), any::<bool>()), 1..8).prop_map(|text| {
        let spell = |&(character, is_bare): &(char, bool)| match character {
            _ if is_bare && character.is_ascii_alphanumeric() => character.to_string(),
            _ => character.to_string().bytes().map(|byte| format!("%{byte:02x}")).collect(),
        };
        (text.iter().map(|(character, _)| character).collect(), text.iter().map(spell).collect())
    })
}

/// A protobuf field of bytes, shorter than 128.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, bytes.len() as u8], bytes].concat()
}

fn entry(name: &str, value: &[u8]) -> Vec<u8> {
    field(1, &[field(1, name.as_bytes()), field(2, value)].concat())
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_path_has_one_form(
        segments in vec((spelled("abAB1É -%"), select(&["/", "//", "/./", "/x/../", "/;a/"][..])), 1..5),
        end in select(&["", "/", ";id=1", "?a=/../b", "#/c"][..]),
    ) {
        let sent: String = segments.iter().map(|((_, spelling), lead)| format!("{lead}{spelling}")).collect();
        let meant: String = segments.iter().map(|((text, _), _)| format!("/{text}")).collect();
        let (path, meant) = (Path::new((sent + end).into()), meant.to_lowercase());
        prop_assert_eq!(path.readings().collect::<Vec<_>>(), [meant.as_bytes()]);
    }

    #[test]
    fn no_path_keeps_a_dot_segment_or_a_parameter(target in r"(/|\.|;|\\|%|%2[eEfF]|%3b|%ff|a|É|\?|#){0,12}") {
        for reading in Path::new(target.into()).readings().filter(|reading| reading != b"/") {
            let segments = reading.strip_prefix(b"/").unwrap().split(|byte| *byte == b'/');
            for segment in segments {
                prop_assert!(!matches!(segment, b"" | b"." | b"..") && !segment.contains(&b';'));
            }
        }
    }

    #[test]
    fn a_parameter_or_cookie_is_found_among_any_others(
        (value, spelling) in spelled("aZ0é&;=+% \""),
        before in r#"[a%=&;+" ]{0,8}"#,
        after in r#"[a%=&;+" ]{0,8}"#,
    ) {
        let probe = get(&format!("/?{before}&id={spelling}&{after}"))
            .with("cookie", &format!("{before}; id={spelling};{after}"));
        let request = Request::new(&probe, true);
        prop_assert_eq!(request.query("id").into_vec(), [value.as_bytes()]);
        prop_assert_eq!(request.cookie("id").into_vec(), [value.as_bytes()]);
    }

    #[test]
    fn a_claim_is_found_and_damage_causes_no_panic(value in "[ -~]{0,20}", place: usize, byte: u8) {
        let payload = field(5, &entry("org", &field(5, &entry("id", &field(3, value.as_bytes())))));
        let mut metadata = entry("envoy.filters.http.jwt_authn", &entry("any", &payload));
        prop_assert_eq!(verified_claim(&metadata, "org.id").into_vec(), [value.as_bytes()]);
        let place = place % metadata.len();
        metadata[place] = byte;
        prop_assert!(verified_claim(&metadata, "org.id").len() <= 1);
    }

    #[test]
    fn a_header_list_that_is_cut_short_gives_its_first_headers(pairs in vec(any::<[Vec<u8>; 2]>(), 0..5), cut: usize) {
        let pairs: Vec<_> = pairs.iter().map(|[name, value]| (&name[..], &value[..])).collect();
        let whole = Headers::from_pairs(&pairs);
        prop_assert_eq!(&whole.iter().collect::<Vec<_>>(), &pairs);
        let start = Headers::from_bytes(whole.as_bytes()[..cut % whole.as_bytes().len()].to_vec());
        prop_assert!(pairs.starts_with(&start.iter().collect::<Vec<_>>()));
    }
}
