//! A name server that looks nothing up. It gives each name an address that stands for it, so the
//! proxy is later asked for the name, and no query can carry data out.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// In 198.18.0.0/15, which RFC 2544 keeps off the internet.
const FIRST_ADDRESS: u32 = Ipv4Addr::new(198, 18, 0, 1).to_bits();
/// After so many, the oldest name's address is given out again.
const MOST_NAMES: u32 = 16_384;

// The parts of a message, from RFC 1035.
const HEADER_BYTES: usize = 12;
const LONGEST_NAME: usize = 253;
const ANSWER_WITHOUT_ERROR: [u8; 2] = [0x81, 0x80];
const NO_SUCH_NAME: [u8; 2] = [0x81, 0x83];
const IPV4_ADDRESS_RECORD: [u8; 4] = [0, 1, 0, 1];
const NAME_IN_THE_QUESTION: [u8; 2] = [0xc0, HEADER_BYTES as u8];
const SECONDS_TO_LIVE: u32 = 60;

#[derive(Default)]
pub(super) struct Resolver(Mutex<Table>);

#[derive(Default)]
struct Table {
    addresses: HashMap<String, Ipv4Addr>,
    names: HashMap<Ipv4Addr, String>,
    next: u32,
}

impl Resolver {
    pub fn serve(&self, socket: &UdpSocket) {
        let mut query = [0; 512];
        loop {
            if let Ok((length, asker)) = socket.recv_from(&mut query)
                && let Some(answer) = self.answer(&query[..length])
            {
                // The asker tries again.
                let _ = socket.send_to(&answer, asker);
            }
        }
    }

    pub fn name_at(&self, address: IpAddr) -> Option<String> {
        match address.to_canonical() {
            IpAddr::V4(address) => self.table().names.get(&address).cloned(),
            IpAddr::V6(_) => None,
        }
    }

    /// `None` for what is no query. A name has only an IPv4 address, and no other record.
    fn answer(&self, query: &[u8]) -> Option<Vec<u8>> {
        let (header, body) = query.split_first_chunk::<HEADER_BYTES>()?;
        // An answer must not be answered, or two servers would never stop.
        if header[2] & 0x80 != 0 {
            return None;
        }
        let (name, rest) = read_name(body)?;
        let (kind, rest) = rest.split_first_chunk::<4>()?;
        let question = &body[..body.len() - rest.len()];

        let is_host = is_host_name(&name);
        let address = (is_host && *kind == IPV4_ADDRESS_RECORD).then(|| self.address_of(name));
        let flags = match is_host {
            true => ANSWER_WITHOUT_ERROR,
            false => NO_SUCH_NAME,
        };
        let counts = [0, 1, 0, address.is_some().into(), 0, 0, 0, 0];
        let mut answer = [&header[..2], &flags, &counts, question].concat();
        if let Some(address) = address {
            answer.extend(NAME_IN_THE_QUESTION);
            answer.extend(IPV4_ADDRESS_RECORD);
            answer.extend(SECONDS_TO_LIVE.to_be_bytes());
            answer.extend(4_u16.to_be_bytes());
            answer.extend(address.octets());
        }
        Some(answer)
    }

    fn address_of(&self, name: String) -> Ipv4Addr {
        let mut table = self.table();
        if let Some(&address) = table.addresses.get(&name) {
            return address;
        }
        let address = Ipv4Addr::from_bits(FIRST_ADDRESS + table.next);
        table.next = (table.next + 1) % MOST_NAMES;
        if let Some(oldest) = table.names.insert(address, name.clone()) {
            table.addresses.remove(&oldest);
        }
        table.addresses.insert(name, address);
        address
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns the name in lower case, and what follows it.
fn read_name(mut bytes: &[u8]) -> Option<(String, &[u8])> {
    let mut labels = Vec::new();
    loop {
        let (&length, rest) = bytes.split_first()?;
        let (label, rest) = rest.split_at_checked(length.into())?;
        if label.is_empty() {
            return Some((labels.join("."), rest));
        }
        labels.push(String::from_utf8_lossy(label).to_ascii_lowercase());
        bytes = rest;
    }
}

fn is_host_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    (1..=LONGEST_NAME).contains(&name.len()) && name.bytes().all(is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(name: &[u8], kind: u8) -> Vec<u8> {
        [b"id\x01\0\0\x01\0\0\0\0\0\0", name, &[0, 0, kind, 0, 1]].concat()
    }

    #[test]
    fn an_address_stands_for_its_name() {
        let resolver = Resolver::default();
        let address = |name| {
            let answer = resolver.answer(&query(name, 1)).unwrap();
            IpAddr::from(*answer.last_chunk::<4>().unwrap())
        };
        let first = address(b"\x01A\x04test");
        assert_ne!(address(b"\x01b\x04test"), first);
        assert_eq!(address(b"\x01a\x04test"), first);
        assert_eq!(resolver.name_at(first).unwrap(), "a.test");
    }

    #[test]
    fn other_records_bad_names_and_broken_queries_get_no_address() {
        let resolver = Resolver::default();
        let code_and_count = |query: Vec<u8>| resolver.answer(&query).map(|it| (it[3] & 15, it[7]));
        assert_eq!(code_and_count(query(b"\x01a", 28)), Some((0, 0)));
        assert_eq!(code_and_count(query(b"\x03a\r\n", 1)), Some((3, 0)));
        let whole = query(b"\x01a", 1);
        for end in 0..whole.len() {
            assert_eq!(code_and_count(whole[..end].to_vec()), None);
        }
    }

    #[test]
    fn the_table_stops_growing() {
        let resolver = Resolver::default();
        for number in 0..MOST_NAMES + 5 {
            resolver.address_of(format!("n{number}"));
        }
        assert_eq!(resolver.table().addresses.len(), MOST_NAMES as usize);
    }
}
