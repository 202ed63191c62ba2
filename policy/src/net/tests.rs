use super::*;
use crate::{Host, Layer, Source};

fn build(content: &str) -> Result<NetRules, String> {
    let layer = Layer::parse(Path::new("policy.toml"), content).unwrap();
    NetRules::new(&Host::example(), &[(Source::Flag, layer)]).map_err(|error| error.to_string())
}

fn word(verdict: &Verdict) -> &'static str {
    match verdict {
        Verdict::Allow(_) => "allow",
        Verdict::Ask(_) => "ask",
        Verdict::Deny(_) => "deny",
    }
}

/// Each case is `VERDICT HOST:PORT`, or `VERDICT NAME:PORT ADDRESS` for the second decision. An
/// operator who is asked about the name says yes.
#[track_caller]
fn check(policy: &str, cases: &[&str]) {
    let rules = build(policy).unwrap();
    for case in cases {
        let words: Vec<&str> = case.split(' ').collect();
        let (target, port) = Target::with_port(words[1]).unwrap();
        let mut verdict = rules.decide(&target, port.unwrap());
        if let (Target::Name(name), Some(address)) = (&target, words.get(2)) {
            let permit = verdict.settle(|_| Ok(Rule::fixed("answer:once"))).unwrap();
            verdict = rules.decide_address(name, port.unwrap(), address.parse().unwrap(), &permit);
        }
        assert_eq!(word(&verdict), words[0], "{case}: {verdict:?}");
    }
}

#[test]
fn an_empty_list_allows_nothing() {
    let cases = ["ask a.test:443", "ask 8.8.8.8:443", "ask 127.0.0.1:80", "ask [::1]:80"];
    check("", &cases);
    check("allow-net = ['@none']\ngroups.none = []", &cases);
}

#[test]
fn a_name_without_a_port_means_the_web_ports() {
    check("allow-net = ['a.test']", &["allow a.test:80", "allow a.test:443", "ask a.test:22"]);
    check("allow-net = ['a.test:22']", &["allow a.test:22", "ask a.test:443"]);
    check("allow-net = ['a.test:8-9']", &["allow a.test:9", "ask a.test:10"]);
    check("allow-net = ['a.test:*']", &["allow a.test:1", "allow a.test:65535"]);
}

#[test]
fn a_wildcard_covers_whole_labels_below_its_suffix() {
    let allowed = ["allow x.a.test:443", "allow y.x.a.test:80"];
    check("allow-net = ['*.a.test']", &allowed);
    check("allow-net = ['*.a.test']", &["ask a.test:443", "ask xa.test:443", "ask x.a.test.b:80"]);
}

#[test]
fn hosts_are_normalised_on_both_sides() {
    check("allow-net = ['A.Test.']", &["allow a.test:443", "allow A.TEST.:443"]);
    check("allow-net = ['bücher.test']", &["allow xn--bcher-kva.test:443"]);
    check("allow-net = ['10.0.0.1']", &["allow [::ffff:10.0.0.1]:1"]);
    check("allow-net = ['[::ffff:10.0.0.0/104]:1']", &["allow 10.9.9.9:1", "ask 11.0.0.1:1"]);
    check("deny-net = ['localhost']", &["deny 0.0.0.0:1", "deny [::]:1", "deny a.localhost:1"]);
    for text in ["a.test\0.b.test", "a%2etest", "a..test", "", ".", "0x7f.1", "2130706433", "a b"] {
        assert_eq!(Name::new(text), None, "{text:?}");
    }
}

#[test]
fn an_address_rule_allows_no_name_to_be_looked_up() {
    check("allow-net = ['0.0.0.0/0', '::/0']", &["allow 8.8.8.8:1", "ask a.test:443"]);
    check("allow-net = ['localhost:5']", &["allow 127.0.0.1:5", "allow [::1]:5", "ask [::1]:6"]);
}

#[test]
fn deny_wins_also_against_the_resolved_address() {
    let policy = "allow-net = ['public', 'x.a.test:22']\ndeny-net = ['*.a.test', '8.0.0.0/8:80']";
    check(policy, &["deny x.a.test:22", "deny 8.8.8.8:80", "allow 8.8.8.8:443"]);
    check(policy, &["deny b.test:80 8.8.8.8", "deny b.test:80 64:ff9b::808:808"]);
    check(policy, &["allow b.test:80 9.9.9.9"]);
}

#[test]
fn public_covers_no_private_address() {
    let private = "10.0.0.1 127.0.0.2 0.0.0.0 172.31.0.1 192.168.0.1 100.64.0.1 224.0.0.1 \
                   255.255.255.255 ::1 :: fd00::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 \
                   64:ff9b::a00:1 2002:a00:1:: 2001::1";
    for address in private.split(' ') {
        let direct = format!("ask {}", Target::new(address).unwrap().at(80));
        check("allow-net = ['public']", &[&direct, &format!("deny a.test:80 {address}")]);
    }
    check("allow-net = ['public']", &["allow 172.32.0.1:22", "allow a.test:22 2600::1"]);
}

#[test]
fn a_private_address_needs_the_exact_host_and_port_or_a_rule_of_its_own() {
    check("allow-net = ['db']", &["deny db:443 10.0.0.1"]);
    check("allow-net = ['*.a.test:5432']", &["deny db.a.test:5432 10.0.0.1"]);
    check("allow-net = ['db:5432']", &["allow db:5432 10.0.0.1", "allow db:5432 127.0.0.1"]);
    check("allow-net = ['db', '10.0.0.0/8']", &["allow db:80 10.0.0.1", "deny db:80 127.0.0.1"]);
    check("", &["allow db:5432 10.0.0.1", "ask a.test:80 10.0.0.1", "allow a.test:80 8.8.8.8"]);
}

#[test]
fn a_pin_grants_nothing_but_lifts_the_private_check() {
    check("resolve = ['a.test=127.0.0.1']", &["ask a.test:443"]);
    let policy = "resolve = ['a.test=127.0.0.1,[::1]']\nallow-net = ['a.test']";
    check(policy, &["allow a.test:443 127.0.0.1", "allow a.test:443 ::1"]);
    check(policy, &["deny a.test:443 10.0.0.1"]);
}

#[test]
fn link_local_addresses_are_reached_only_by_a_rule_for_nothing_else() {
    let wide = "allow-net = ['0.0.0.0/0', '::/0', 'a.test:80']\nresolve = ['a.test=169.254.1.1']";
    check(wide, &["deny 169.254.1.1:80", "deny [fe80::1]:80", "deny [fd00:ec2::1]:80"]);
    check(wide, &["deny a.test:80 169.254.1.1", "deny [64:ff9b::a9fe:101]:80"]);
    let exact = "allow-net = ['169.254.1.1:80', 'a.test:80']";
    check(exact, &["allow 169.254.1.1:80", "deny a.test:80 169.254.1.1"]);
}

#[test]
fn other_protocols_need_a_rule_that_names_the_port() {
    let rules = build("allow-net = ['a.test', 'b.test', 'b.test:443']").unwrap();
    let is_web_only = |host| rules.is_web_only(&Target::new(host).unwrap(), 443);
    assert_eq!(["a.test", "b.test", "answered.test"].map(is_web_only), [true, false, false]);
}

#[test]
fn a_decision_names_the_group_and_its_member() {
    let rules = build("allow-net = ['@pkg']\ngroups.pkg = ['a.test', 'b.test']").unwrap();
    let verdict = rules.decide(&Target::new("b.test").unwrap(), 443);
    assert_eq!(verdict.rule().as_str(), "flag:allow-net @pkg (b.test)");
}

#[test]
fn an_untrusted_layer_keeps_its_refusals_and_nothing_else() {
    let parse = |content| Layer::parse(Path::new("tollgate.toml"), content).unwrap();
    let project = parse(
        "allow-net = ['a.test']\nallow-socket = ['/s']\nresolve = ['a.test=10.0.0.1']\n\
         deny-net = ['@bad', 'c.test']\ngroups.bad = ['b.test']",
    );
    assert_eq!(project.narrowing(&Layer::default()), parse("deny-net = ['b.test', 'c.test']"));
}

#[test]
fn sockets_are_granted_by_path_directory_or_abstract_name() {
    let rules = build("allow-socket = ['/run/db', 'app.sock', '@bus', '~']").unwrap();
    let decide = |written| {
        word(&rules.decide_socket(&Socket::parse(&Host::example(), Path::new(written)).unwrap()))
    };
    assert_eq!(["/run/db/.s", "/home/u/ws/app.sock", "@bus"].map(decide), ["allow"; 3]);
    assert_eq!(["/run/db2", "@bus2", "~/.local/state/tollgate/s"].map(decide), ["deny"; 3]);
}

#[test]
fn a_bad_rule_says_what_to_write() {
    for (policy, advice) in [
        ("allow-net = ['https://u:secret@a.test:8443/x']", "not a URL: a.test:8443"),
        ("allow-net = ['a.test/simple']", "not a path"),
        ("allow-net = ['a.test,b.test']", "one host"),
        ("allow-net = ['*']", "`public`"),
        ("allow-net = ['a*.test']", "whole first label"),
        ("deny-net = ['a.test:0']", "1 to 65535"),
        ("deny-net = ['a.test:9-8']", "1 to 65535"),
        ("deny-net = ['010.0.0.1']", "write a name"),
        ("deny-net = ['']", "write a name"),
        ("allow-net = ['@x']", "no such group"),
        ("groups.a = ['@b']", "another group"),
        ("resolve = ['a.test:443:10.0.0.1']", "NAME=ADDRESS"),
        ("allow-socket = ['unix:///run/s']", "without unix://"),
    ] {
        let message = build(policy).unwrap_err();
        assert!(message.contains(advice) && !message.contains("secret"), "{policy}: {message}");
    }
}
