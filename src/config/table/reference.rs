//! Writes the table out as the reference part of `docs/configuration.md`.

use super::{Fallback, GROUP, INACTIVE, Kind, Setting, TOPIC, node_rows};

/// Every setting, in Markdown.
pub fn reference() -> String {
    let node = |wanted: fn(&Setting) -> bool, last_column| {
        let row = |s: &Setting| [code(s.name), values(s.kind), default(s), s.doc.into()];
        let rows = node_rows().filter(|s| wanted(s)).map(row);
        table(["Key", "Values", "Default", last_column], rows)
    };
    let fixed = node(|s| s.active && !s.dynamic, "Meaning");
    let dynamic = node(|s| s.active && s.dynamic, "Meaning");
    let inactive_dynamic = node(|s| !s.active && s.dynamic, "Why it is inactive");
    let inherited = |settings: &[Setting], active| {
        let row = |s: &Setting| {
            let synonyms = codes(s.synonyms.iter().map(|synonym| synonym.name));
            let values = match s.bounds {
                Some([min, max]) => format!("`{min}` to `{max}`"),
                None => values(s.kind),
            };
            [code(s.name), synonyms, values, default(s), s.doc.into()]
        };
        let last_column = match active {
            true => "Meaning",
            false => "Why it is inactive",
        };
        table(
            ["Setting", "Node's keys", "Values", "Default", last_column],
            settings.iter().filter(|s| s.active == active).map(row),
        )
    };
    let [active_topic, inactive_topic] = [true, false].map(|active| inherited(TOPIC, active));
    let [active_group, inactive_group] = [true, false].map(|active| inherited(GROUP, active));
    let refused = table(
        ["Key", "Accepted values", "Any other gets this reason"],
        node_rows().chain(TOPIC).filter_map(|s| {
            let refusal = s.refusal?;
            Some([
                code(s.name),
                codes(refusal.unless.iter().copied()),
                format!("{}.", refusal.reason),
            ])
        }),
    );
    let inactive = table(
        ["Why they are inactive", "Keys"],
        INACTIVE
            .iter()
            .map(|group| [group.reason.into(), codes(group.names())]),
    );
    format!(
        "## Node settings\n\n{fixed}\n\
         ## Dynamic node settings\n\n\
         Clients can change these too, and the node's keys for topic settings but those in hours \
         or minutes and `log.flush.scheduler.interval.ms`.\n\n\
         {dynamic}\n\
         ## Topic settings\n\n\
         Where a topic does not set one, the first of the node's keys that is set counts.\n\n\
         {active_topic}\n\
         ## Group settings\n\n{active_group}\n\
         ## Inactive topic, group and dynamic settings\n\n\
         These are checked, stored and reported, and have no effect.\n\n\
         {inactive_topic}\n{inactive_group}\n{inactive_dynamic}\n\
         ## Refused values\n\n{refused}\n\
         ## Inactive node settings\n\n\
         Their values are not looked at. Keys with a `listener.name.NAME.` prefix are inactive \
         as well, unless they are for security or limit connections. A refused value is refused \
         there too.\n\n\
         {inactive}"
    )
}

fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut text = format!("| {} |\n|{}\n", head.join(" | "), "---|".repeat(N));
    text.extend(rows.map(|row| format!("| {} |\n", row.join(" | "))));
    text
}

fn code(text: &str) -> String {
    match text {
        "" => "empty".into(),
        _ => format!("`{text}`"),
    }
}

fn codes<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    texts.map(code).collect::<Vec<_>>().join(", ")
}

fn default(setting: &Setting) -> String {
    match setting.default {
        Fallback::Value(value) => code(value),
        Fallback::Derived(text) => text.into(),
    }
}

fn values(kind: Kind) -> String {
    match kind {
        Kind::Bool => "`true`, `false`".into(),
        Kind::Int(min, i32::MAX) => format!("int, from {min}"),
        Kind::Int(min, max) => format!("{min} to {max}"),
        Kind::Long(i64::MIN) => "long".into(),
        Kind::Long(min) => format!("long, from {min}"),
        Kind::Double => "number".into(),
        Kind::Ratio => "0.0 to 1.0".into(),
        Kind::OneOf(words) => codes(words.iter().copied()),
        Kind::AnyOf(words) => format!("list of {}", codes(words.iter().copied())),
        Kind::GzipLevel => "1 to 9, or -1".into(),
        Kind::Replicas => "`*`, or list of `partition:broker`".into(),
        Kind::Password => "secret".into(),
        Kind::AddressCounts => "list of `address:count`".into(),
        Kind::Text(label) => label.into(),
    }
}

#[cfg(test)]
mod tests {
    use std::{env, fs};

    const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/configuration.md");
    const MARKER: &str = "<!-- The rest of this page is generated from src/config/table/. -->\n\n";

    #[test]
    fn the_reference_page_matches_the_table() {
        let page = fs::read_to_string(PAGE).unwrap();
        let (prose, generated) = page.split_once(MARKER).expect("the page has its marker");
        if env::var_os("UPDATE_DOCS").is_some() {
            return fs::write(PAGE, [prose, MARKER, &super::reference()].concat()).unwrap();
        }
        assert!(
            generated == super::reference(),
            "docs/configuration.md is stale; run `UPDATE_DOCS=1 cargo test --lib reference_page`"
        );
    }
}
