//! The names that commands have looked up, and the synthetic addresses that stand for them.

use std::collections::HashMap;
use std::fs;
use std::net::{IpAddr, Ipv4Addr};

use tollgate_policy::net::Name;

use super::dns::{Answer, Question};

/// How many different names one session may look up.
const MAX_NAMES: usize = 65_536;
/// Synthetic addresses count up from here, inside 127.128.0.0/9.
const FIRST: u32 = Ipv4Addr::new(127, 128, 0, 1).to_bits();

/// What the resolvers in commands go by.
#[derive(Debug, Default)]
pub(super) struct Settings {
    /// The first search domain. Every name gets an answer, so no resolver tries a second.
    search: Option<Name>,
    /// How many dots make a resolver try a name as it is before it searches.
    ndots: usize,
    /// The lines of `/etc/hosts`.
    hosts: HashMap<IpAddr, Vec<Name>>,
    machine: Option<Name>,
    /// Whether the C library will ask for IPv6 addresses alone.
    is_ipv6_only: bool,
}

impl Settings {
    pub(super) fn read() -> Self {
        let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        let has_ipv4 = read("/proc/net/route").lines().count() > 1;
        let has_ipv6 = || read("/proc/net/if_inet6").lines().any(|line| !line.ends_with(" lo"));
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let settings = Self::parse(&read("/etc/resolv.conf"), &read("/etc/hosts"), &machine);
        Self { is_ipv6_only: !has_ipv4 && has_ipv6(), ..settings }
    }

    fn parse(resolv_conf: &str, hosts: &str, machine: &str) -> Self {
        let mut settings = Self {
            search: machine.split_once('.').and_then(|(_, domain)| Name::new(domain)),
            ndots: 1,
            machine: Name::new(machine),
            ..Self::default()
        };
        for mut words in resolv_conf.lines().map(str::split_whitespace) {
            match words.next() {
                Some("search" | "domain") => settings.search = words.next().and_then(Name::new),
                Some("options") => {
                    let ndots =
                        words.rev().find_map(|word| word.strip_prefix("ndots:")?.parse().ok());
                    settings.ndots = ndots.unwrap_or(settings.ndots);
                }
                _ => {}
            }
        }
        for line in hosts.lines().filter_map(|line| line.split('#').next()) {
            let mut words = line.split_whitespace();
            // Block lists send thousands of names to 0.0.0.0, and none of them is a host.
            let address = words.next().and_then(|word| word.parse::<IpAddr>().ok());
            if let Some(address) = address.filter(|address| !address.is_unspecified()) {
                let names = words.filter_map(Name::new).filter(|name| !name.is_localhost());
                settings.hosts.entry(address).or_default().extend(names);
            }
        }
        settings
    }

    /// What a program may have asked for, if its resolver asked for `name`. A short form comes
    /// first: our own resolver searches as theirs does, so that one is right in either case.
    fn spellings(&self, name: &Name) -> Vec<Name> {
        let short = self.search.as_ref().and_then(|domain| name.below(domain));
        let short = short.filter(|short| short.matches('.').count() < self.ndots);
        short.and_then(Name::new).into_iter().chain([name.clone()]).collect()
    }
}

#[derive(Debug)]
pub(super) struct Names {
    settings: Settings,
    /// In the order of their addresses.
    names: Vec<Name>,
    addresses: HashMap<Name, Ipv4Addr>,
}

impl Names {
    pub(super) fn new(settings: Settings) -> Self {
        Self { settings, names: Vec::new(), addresses: HashMap::new() }
    }

    /// Answers without asking anyone, whether or not the name is allowed or even exists.
    pub(super) fn answer(&mut self, question: Question) -> Answer {
        match question {
            Question::Ipv4(name) => {
                self.address_of(name).map_or(Answer::Failure, |found| Answer::Address(found.into()))
            }
            // A second address would have clients try, and be refused, twice.
            Question::Ipv6(_) if !self.settings.is_ipv6_only => Answer::Empty,
            Question::Ipv6(name) => self
                .address_of(name)
                .map_or(Answer::Failure, |found| Answer::Address(found.to_ipv6_mapped().into())),
            Question::Reverse(address) => {
                self.behind(address).into_iter().next().map_or(Answer::NoSuchName, Answer::Name)
            }
        }
    }

    fn address_of(&mut self, name: Name) -> Option<Ipv4Addr> {
        let is_local =
            |name: &Name| name.is_localhost() || Some(name) == self.settings.machine.as_ref();
        if self.settings.spellings(&name).iter().any(is_local) {
            return Some(Ipv4Addr::LOCALHOST);
        }
        if !self.addresses.contains_key(&name) && self.names.len() < MAX_NAMES {
            self.addresses.insert(name.clone(), (FIRST + self.names.len() as u32).into());
            self.names.push(name.clone());
        }
        self.addresses.get(&name).copied()
    }

    /// The spellings of the name that a synthetic address stands for. Another address has none.
    pub(super) fn behind(&self, address: IpAddr) -> Vec<Name> {
        let IpAddr::V4(address) = address else { return Vec::new() };
        let name = self.names.get(address.to_bits().wrapping_sub(FIRST) as usize);
        name.map(|name| self.settings.spellings(name)).unwrap_or_default()
    }

    /// The names for which a command would find `address` in `/etc/hosts`, and ask no resolver.
    pub(super) fn listed(&self, address: IpAddr) -> Vec<Name> {
        self.settings.hosts.get(&address).cloned().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(names: &mut Names, name: &str) -> Answer {
        names.answer(Question::Ipv4(Name::new(name).unwrap()))
    }

    fn spellings(resolv_conf: &str, asked: &str) -> String {
        let mut names = Names::new(Settings::parse(resolv_conf, "", "machine"));
        let Answer::Address(address) = ask(&mut names, asked) else { panic!("no address") };
        names.behind(address).iter().map(Name::as_str).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_search_domain_is_taken_off_where_a_resolver_would_have_added_it() {
        let cluster = "search ns.svc.test svc.test\noptions timeout:1 ndots:5\n";
        assert_eq!(spellings(cluster, "a.test.ns.svc.test"), "a.test a.test.ns.svc.test");
        assert_eq!(spellings(cluster, "db.svc.test"), "db.svc.test");
        assert_eq!(spellings("domain lan.test", "db.lan.test"), "db db.lan.test");
        assert_eq!(spellings("search lan.test", "a.b.lan.test"), "a.b.lan.test");
    }

    #[test]
    fn the_machine_and_localhost_are_loopback() {
        let mut names = Names::new(Settings::parse("search lan.test", "", "box"));
        for name in ["box", "box.lan.test", "app.localhost", "localhost.lan.test"] {
            assert_eq!(ask(&mut names, name), Answer::Address(Ipv4Addr::LOCALHOST.into()));
        }
    }

    #[test]
    fn the_hosts_file_gives_an_address_its_names() {
        let hosts = "127.0.0.1 localhost\n10.0.0.5\tDB db.test # cache\r\n#10.0.0.5 old\n";
        let names = Names::new(Settings::parse("", hosts, "box"));
        assert_eq!(
            names.listed([10, 0, 0, 5].into()),
            ["db", "db.test"].map(|n| Name::new(n).unwrap())
        );
        assert_eq!(names.listed(Ipv4Addr::LOCALHOST.into()), []);
    }

    #[test]
    fn a_full_table_keeps_its_names_and_takes_no_more() {
        let mut names = Names::new(Settings::default());
        let first = ask(&mut names, "n0");
        (1..MAX_NAMES).for_each(|index| drop(ask(&mut names, &format!("n{index}"))));
        assert_eq!((ask(&mut names, "more"), ask(&mut names, "n0")), (Answer::Failure, first));
    }

    #[test]
    fn ipv6_is_answered_only_where_nothing_else_is_asked() {
        let answer = |is_ipv6_only| {
            let mut names = Names::new(Settings { is_ipv6_only, ..Settings::default() });
            names.answer(Question::Ipv6(Name::new("a.test").unwrap()))
        };
        assert_eq!(answer(false), Answer::Empty);
        assert_eq!(answer(true), Answer::Address("::ffff:127.128.0.1".parse().unwrap()));
    }
}
