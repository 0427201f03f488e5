//! Ubuntu gives user namespaces only to a program whose AppArmor profile asks for them.

use std::path::Path;

const RESTRICTION: &str = "proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const PROFILE: &str = "/etc/apparmor.d/lnk";

/// The command that installs such a profile for `executable`, on a `system` that needs one.
pub fn command(system: &Path, executable: &Path) -> Option<String> {
    let setting = std::fs::read_to_string(system.join(RESTRICTION)).ok();
    setting.filter(|setting| setting.trim() == "1")?;
    // The profile takes a pattern, and a byte in hexadecimal matches only itself.
    let literal = |&byte: &u8| match byte.is_ascii_alphanumeric() || b"/._- ".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!(r"\x{byte:02x}"),
    };
    let path = String::from_iter(
        executable
            .as_os_str()
            .as_encoded_bytes()
            .iter()
            .map(literal),
    );
    Some(format!(
        "printf '%s\\n' 'abi <abi/4.0>,' 'profile lnk \"{path}\" flags=(unconfined) {{' '  userns,' '}}' \
         | sudo tee {PROFILE} >/dev/null && sudo apparmor_parser --replace {PROFILE}"
    ))
}
