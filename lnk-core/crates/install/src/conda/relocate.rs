//! Putting the runtime's own path where a package has the one that it was built in.

use std::io;

use memchr::memmem;

/// Since 5.1, Linux reads no more of a script's first line.
const MAX_SHEBANG_BYTES: usize = 255;

/// Each string that holds `placeholder` keeps its length, since other bytes point past it.
pub(super) fn binary(mut bytes: Vec<u8>, placeholder: &str, prefix: &str) -> io::Result<Vec<u8>> {
    for width in [1, 2, 4] {
        let (old, new) = (encode(placeholder, width), encode(prefix, width));
        let mut from = 0;
        while let Some(start) = memmem::find(&bytes[from..], &old).map(|at| from + at) {
            if new.len() > old.len() {
                let limit = placeholder.len();
                let reason =
                    format!("the path {prefix} is longer than the {limit} bytes it allows");
                return Err(io::Error::other(reason));
            }
            let units = bytes[start + old.len()..].chunks_exact(width);
            let rest = units.take_while(|unit| unit.iter().any(|byte| *byte != 0));
            from = start + old.len() + rest.count() * width;
            let mut string = replace(&bytes[start..from], &old, &new);
            string.resize(from - start, 0);
            bytes[start..from].copy_from_slice(&string);
        }
    }
    Ok(bytes)
}

pub(super) fn text(bytes: &[u8], placeholder: &str, prefix: &str) -> Vec<u8> {
    let (first, rest) = bytes.split_at(memchr::memchr(b'\n', bytes).unwrap_or(bytes.len()));
    let relocated = |text| replace(text, placeholder.as_bytes(), prefix.as_bytes());
    let command = str::from_utf8(first).ok().and_then(|line| {
        let command = line.strip_prefix("#!")?.trim().strip_prefix(placeholder)?;
        Some(command.split_once([' ', '\t']).unwrap_or((command, "")))
    });
    let first = command.map_or_else(
        || relocated(first),
        |(program, argument)| {
            let argument = argument.trim().replace(placeholder, prefix);
            shebang(&format!("{prefix}{program}"), &argument).into()
        },
    );
    [first, relocated(rest)].concat()
}

/// The start of a script that `program` runs, whatever that path holds.
pub(super) fn shebang(program: &str, argument: &str) -> String {
    let line = |program: &str| format!("#!{program} {argument}").trim_end().to_owned();
    if !program.contains(char::is_whitespace) && line(program).len() <= MAX_SHEBANG_BYTES {
        return line(program);
    }
    match program.rsplit('/').next().unwrap_or(program) {
        // To the shell the second line is a command, and to Python a string.
        name if name.starts_with("python") => {
            let words =
                shell_words::join([program, argument].into_iter().filter(|it| !it.is_empty()));
            format!("#!/bin/sh\n'''exec' {words} \"$0\" \"$@\" #'''")
        }
        name if argument.is_empty() => format!("#!/usr/bin/env {name}"),
        name => line(&format!("/usr/bin/env -S {name}")),
    }
}

/// As UTF-8, UTF-16 or UTF-32, by the bytes of a code unit.
fn encode(text: &str, width: usize) -> Vec<u8> {
    match width {
        1 => text.into(),
        2 => text.encode_utf16().flat_map(u16::to_ne_bytes).collect(),
        _ => (text.chars().flat_map(|it| u32::from(it).to_ne_bytes())).collect(),
    }
}

fn replace(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut replaced, mut from) = (Vec::with_capacity(bytes.len()), 0);
    for start in memmem::find_iter(bytes, old) {
        replaced.extend_from_slice(&bytes[from..start]);
        replaced.extend_from_slice(new);
        from = start + old.len();
    }
    replaced.extend_from_slice(&bytes[from..]);
    replaced
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_in_a_binary_keeps_its_length_in_every_encoding() {
        for width in [1, 2, 4] {
            let built = encode("x/built/a:/built/b\0/built", width);
            let relocated = binary(built.clone(), "/built", "/new").unwrap();
            assert_eq!(relocated, encode("x/new/a:/new/b\0\0\0\0\0/new\0\0", width));
            assert!(binary(built, "/built", "/longer").is_err());
        }
    }

    #[test]
    fn a_script_still_starts_under_a_path_with_a_space() {
        for (first, prefix, expected) in [
            ("#!/built/bin/perl -w", "/new", "#!/new/bin/perl -w"),
            ("#!/built/bin/perl", "/a b", "#!/usr/bin/env perl"),
            ("#! /built/bin/perl -w", "/a b", "#!/usr/bin/env -S perl -w"),
            ("#!/bin/sh", "/a b", "#!/bin/sh"),
            (
                "#!/built/bin/python3 -E",
                "/a b",
                "#!/bin/sh\n'''exec' '/a b/bin/python3' -E \"$0\" \"$@\" #'''",
            ),
        ] {
            let relocated = text(format!("{first}\n/built").as_bytes(), "/built", prefix);
            assert_eq!(relocated, format!("{expected}\n{prefix}").as_bytes());
        }
    }
}

#[cfg(test)]
mod fuzz {
    use lnk_agent::fuzz::config;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn a_binary_keeps_its_size(bytes in "[/ab\0]{0,60}", placeholder in "[/ab\0]{1,4}") {
            prop_assert_eq!(binary(bytes.clone().into(), &placeholder, "/")?.len(), bytes.len());
        }
    }
}
