//! Which addresses are the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

const fn v4(a: u8, b: u8, c: u8, prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), prefix)
}

const fn v6(a: u16, b: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix)
}

const NOT_PUBLIC_V4: [Ipv4Net; 11] = [
    v4(0, 0, 0, 8),                                           // reaches this host
    v4(10, 0, 0, 8),                                          // private
    v4(100, 64, 0, 10),                                       // carrier NAT, and tailnets
    v4(127, 0, 0, 8),                                         // loopback
    v4(169, 254, 0, 16),                                      // link-local, and cloud metadata
    v4(172, 16, 0, 12),                                       // private
    v4(192, 0, 0, 24),                                        // protocol assignments
    v4(192, 168, 0, 16),                                      // private
    v4(198, 18, 0, 15), // benchmarking, and some container networks
    v4(224, 0, 0, 3),   // multicast, reserved and broadcast
    Ipv4Net::new_assert(Ipv4Addr::new(168, 63, 129, 16), 32), // Azure's host agent
];

/// Everything outside is local in some way, or stands for an IPv4 address.
const GLOBAL_UNICAST: Ipv6Net = v6(0x2000, 0, 3);
/// Teredo and 6to4, which carry an IPv4 address inside.
const TUNNELS: [Ipv6Net; 2] = [v6(0x2001, 0, 32), v6(0x2002, 0, 16)];

/// `attached` are the networks that this machine is on: with IPv6, a LAN has global addresses.
pub fn is_public(address: IpAddr, attached: &[IpNet]) -> bool {
    let is_global = match address {
        IpAddr::V4(address) => !NOT_PUBLIC_V4.iter().any(|net| net.contains(&address)),
        IpAddr::V6(address) => {
            GLOBAL_UNICAST.contains(&address) && !TUNNELS.iter().any(|net| net.contains(&address))
        }
    };
    is_global && !attached.iter().any(|net| net.contains(&address))
}

/// Whether a name can only mean a machine nearby, wherever it is looked up.
pub fn is_local_name(name: &str) -> bool {
    const LOCAL: [&str; 7] = [
        "localhost",
        "localdomain",
        "local",
        "internal",
        "lan",
        "home",
        "arpa",
    ];
    match name.trim_end_matches('.').rsplit_once('.') {
        Some((_, last)) => LOCAL.iter().any(|local| last.eq_ignore_ascii_case(local)),
        None => true,
    }
}

/// As far as can be told without a lookup.
pub fn is_local_host(host: &url::Host) -> bool {
    match host {
        url::Host::Domain(name) => is_local_name(name),
        url::Host::Ipv4(address) => !is_public((*address).into(), &[]),
        url::Host::Ipv6(address) => !is_public((*address).into(), &[]),
    }
}

/// The networks that this machine's interfaces are on, its own addresses among them.
pub fn attached_networks() -> nix::Result<Vec<IpNet>> {
    let ip = |address: nix::sys::socket::SockaddrStorage| {
        let v4 = address
            .as_sockaddr_in()
            .map(|address| IpAddr::V4(address.ip()));
        v4.or_else(|| {
            address
                .as_sockaddr_in6()
                .map(|address| IpAddr::V6(address.ip()))
        })
    };
    let networks = nix::ifaddrs::getifaddrs()?.filter_map(|interface| {
        let address = ip(interface.address?)?;
        let mask = interface
            .netmask
            .and_then(ip)
            .filter(|mask| !mask.is_unspecified());
        Some(
            mask.and_then(|mask| IpNet::with_netmask(address, mask).ok())
                .unwrap_or(address.into()),
        )
    });
    Ok(networks.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn public(address: &str) -> bool {
        let attached = ["198.51.100.7/24", "2001:db8:1::5/64"].map(|net| net.parse().unwrap());
        is_public(address.parse().unwrap(), &attached)
    }

    #[test]
    fn nothing_nearby_is_public() {
        for address in [
            "0.0.0.0",
            "0.1.2.3",
            "10.1.2.3",
            "100.64.0.1",
            "100.127.255.255",
            "127.0.0.1",
            "127.255.0.1",
            "169.254.169.254",
            "168.63.129.16",
            "172.16.0.1",
            "172.31.255.255",
            "192.0.0.192",
            "192.168.1.1",
            "198.18.0.1",
            "224.0.0.1",
            "255.255.255.255",
            "::",
            "::1",
            "fe80::1",
            "fec0::1",
            "fc00::1",
            "fd00:ec2::254",
            "ff02::1",
            "::ffff:127.0.0.1",
            "::ffff:8.8.8.8",
            "::10.0.0.1",
            "64:ff9b::a00:1",
            "2002:a00:1::1",
            "2001::a00:1",
            "198.51.100.7",
            "198.51.100.1",
            "2001:db8:1::1",
        ] {
            assert!(!public(address), "{address}");
        }
    }

    #[test]
    fn the_addresses_just_outside_are() {
        for address in [
            "1.0.0.0",
            "9.255.255.255",
            "11.0.0.0",
            "100.63.255.255",
            "100.128.0.0",
            "172.15.255.255",
            "172.32.0.0",
            "192.169.0.0",
            "223.255.255.255",
            "198.51.101.1",
            "2001:db8:2::1",
            "2606::1",
        ] {
            assert!(public(address), "{address}");
        }
    }

    #[test]
    fn local_names_are_known_without_a_lookup() {
        for name in [
            "localhost",
            "a.LOCALHOST.",
            "printer",
            "nas.local",
            "metadata.example.internal",
        ] {
            assert!(is_local_name(name), "{name}");
        }
        assert!(!is_local_name("local.example.com"));
    }
}
