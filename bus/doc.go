// Package bus publishes to and receives from Spillway's reliable multicast bus, with no broker between.
//
// A feed handler embeds a [Publisher]. A program on the same LAN calls [Subscribe] for current
// values followed by live changes. A server builds its own cache from a [Feed].
//
// Lost packets are repaired. Where that fails, state is marked stale and refreshed, and the
// subscriber is told which events it missed. The bus trusts its LAN: it has no authentication.
package bus
