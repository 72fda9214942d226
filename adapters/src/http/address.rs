//! Classification of IP addresses and hosts as public or private.

use std::net::{IpAddr, Ipv4Addr};

use url::Host;

/// Returns true if `host` is a private IP literal or a `localhost` name. Makes no DNS query.
pub(crate) fn is_private_host_literal(host: &Host<&str>) -> bool {
    match host {
        Host::Ipv4(address) => !is_public_address((*address).into()),
        Host::Ipv6(address) => !is_public_address((*address).into()),
        Host::Domain(name) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
    }
}

/// Returns true if `address` is routable on the public internet.
pub(crate) fn is_public_address(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0 | 2, _]
                | [198, 18 | 19, ..]
                | [198, 51, 100, _]
                | [203, 0, 113, _]
                // Azure's platform services use this address from the public range.
                | [168, 63, 129, 16]
        ),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 addresses route to the IPv4 address that they embed.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                let embedded_address = Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
                is_public_address(embedded_address.into())
            }
            [0x2001, 0..=0x1ff | 0xdb8, ..] => false,
            [first_segment, ..] => (0x2000..0x3fff).contains(&first_segment),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_hosts_are_detected_in_every_notation() {
        let private_hosts = "127.0.0.1 127.1 2130706433 0x7f.0.0.1 0 10.1.2.3 172.31.0.1 \
            192.168.0.1 169.254.1.1 100.64.0.1 255.255.255.255 [::1] [::] [::ffff:10.0.0.1] \
            [64:ff9b::7f00:1] [2002:c0a8:1::] [fd00::1] [fe80::1] localhost LOCALHOST. \
            app.localhost example.com@127.0.0.1";
        let public_hosts = "1.1.1.1 172.32.0.1 100.128.0.1 [2606:4700::1] [::ffff:8.8.8.8] \
            [64:ff9b::808:808] localhost.com";

        for (hosts, expected) in [(private_hosts, true), (public_hosts, false)] {
            for host in hosts.split(' ') {
                let url = url::Url::parse(&format!("http://{host}/")).unwrap();
                assert_eq!(
                    is_private_host_literal(&url.host().unwrap()),
                    expected,
                    "{host}"
                );
            }
        }
    }
}
