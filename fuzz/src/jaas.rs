//! A line of `sasl.jaas.config`.

use bobbin::security::sasl::{Mechanism, jaas};

pub fn seeds() -> Vec<Vec<u8>> {
    let options = r#"required /* a */ username=ann // b
        password='a "b"\\\101\n' "user_c d"="${x" ;"#;
    let line = |mechanism: Mechanism| format!("{} {options}", mechanism.login_module()).into();
    Mechanism::ALL.map(line).into()
}

pub fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    for mechanism in [Mechanism::Plain, Mechanism::OAuthBearer] {
        if let Ok(options) = jaas::parse(&text, mechanism) {
            for (name, value) in options.with_prefix("") {
                assert_eq!(options.get(name), Some(value));
            }
        }
    }
}
