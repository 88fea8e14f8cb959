package xid

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rdcd/rdcd/internal/source"
)

func verdict(e source.Event) string {
	if e.Recovered {
		return "recovered"
	}
	return fmt.Sprint(e.Impact, " ", e.Remedy)
}

func TestACodeAloneGivesItsMildestCase(t *testing.T) {
	for want, codes := range map[string][]uint64{
		"program none":      {13, 31, 43, 45},
		"uncontained reset": {48, 95, 140},
		"fatal reset":       {46, 62, 109, 110, 119, 120, 143, 156, 158},
		"fatal reboot":      {79, 151},
		"link_fatal reset":  {74, 136, 155},
		"link_error none":   {144, 145, 146, 147, 148, 149, 150},
		"bad_memory reset":  {64},
		"poison none":       {94},
		"disturbed none":    {39, 68, 92, 135},
		"none none":         {63, 106, 154},
		"unknown none":      {0, 1, 999},
	} {
		for _, code := range codes {
			if got := verdict(Event(code, "")); got != want {
				t.Errorf("Xid %d: got %s, want %s", code, got, want)
			}
		}
	}
}

func TestTheTextDecidesWhereTheDriverStatesItsVerdict(t *testing.T) {
	const change = "GPU recovery action changed from "
	for _, c := range []struct {
		code       uint64
		text, want string
	}{
		{149, "NETIR_LINK_EVT  Fatal   XC0 i0 Link 03 (0x1 0x0)", "link_fatal reset"},
		{145, "pid=7, name=a, RLW_SRC_TRACK Fatal XC1 i0 Link -1 (0x1 0x0)", "link_fatal reset"},
		{145, "RLW_REMAP  Nonfatal XC0 i0 Link 00 (0x4 0x80)", "link_error none"},
		{145, "pid=7, name=Fatal XC0 i0, RLW_REMAP Nonfatal XC0 i0 Link 00 (0x4 0x80)", "link_error none"},
		{45, "pid=7, name=a, Ch 00000001 caused by previous Xid 149", "disturbed none"},
		{45, "pid=7, name=a, Ch 00000001 caused by previous Xid 31", "program none"},
		{154, change + "0x0 (None) to 0x1 (GPU Reset Required)", "fatal reset"},
		{154, change + "0x0 (None) to 0x4 (Drain and Reset)", "fatal reset"},
		{154, "pid=7, name=a, " + change + "0x1 (GPU Reset Required) to 0x2 (Node Reboot Required)", "fatal reboot"},
		{154, change + "0x0 (None) to 0x3 (Drain P2P)", "link_error none"},
		{154, change + "0x3 (Drain P2P) to 0x0 (None)", "none none"},
		{154, change + "0x1 (GPU Reset Required) to 0x0 (None)", "recovered"},
		{154, change + "0x0 (None) to 0x9 (Something New)", "unknown none"},
	} {
		if got := verdict(Event(c.code, c.text)); got != c.want {
			t.Errorf("Xid %d, %s: got %s, want %s", c.code, c.text, got, c.want)
		}
	}
}

func TestAnSXidConcernsTheNode(t *testing.T) {
	for _, c := range []struct {
		code       uint64
		text, want string
	}{
		{20034, "Fatal, Link 30 LTSSM Fault Up", "link_fatal reset"},
		{23001, "Fatal, ingress SRC-VC buffer overflow", "link_fatal reboot"},
		{12028, "Non-fatal, Link 32 egress non-posted PRIV error (First)", "link_error none"},
		{22013, "Non-fatal, Link 5 Minion Link DLREQ interrupt", "none none"},
		{10004, "NVSWITCH Temperature 102C | TSENSE WARN Threshold 102C", "thermal none"},
		{99999, "something new", "unknown none"},
	} {
		if e := SwitchEvent(c.code, c.text); verdict(e) != c.want || !e.NodeWide {
			t.Errorf("SXid %d: got %+v, want %s", c.code, e, c.want)
		}
	}
}

// NVIDIA's catalogue calls these unused, and its driver has no name for them.
var unused = []uint64{1, 2, 3, 4, 5, 6, 7, 9, 10, 12, 15, 17, 18, 24, 26, 30, 49, 50, 51, 52, 53, 55, 56, 57, 91, 111, 112, 113, 114, 115, 116, 117, 118}

func TestEveryCodeInUseIsListed(t *testing.T) {
	for code := uint64(1); code <= 176; code++ {
		if _, listed := catalog[code]; listed == slices.Contains(unused, code) {
			t.Errorf("Xid %d: listed is %v", code, listed)
		}
	}
}
