package device

import (
	"cmp"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
)

// Address is a PCI address. The domain can be wider than 16 bits.
type Address struct {
	Domain                uint32
	Bus, Device, Function uint8
}

// ParseAddress reads DOMAIN:BUS:DEVICE.FUNCTION in either letter case, with a
// domain of any width. A missing domain is 0, as lspci prints it.
func ParseAddress(s string) (Address, error) {
	slot, function, _ := strings.Cut(s, ".")
	parts := append(strings.Split(slot, ":"), function)
	if len(parts) == 3 {
		parts = append([]string{"0"}, parts...)
	}
	var n [4]uint64
	if len(parts) != len(n) {
		return Address{}, notAnAddress(s)
	}
	for i, width := range [...]int{32, 8, 5, 3} {
		var err error
		if n[i], err = strconv.ParseUint(parts[i], 16, width); err != nil {
			return Address{}, notAnAddress(s)
		}
	}
	return Address{Domain: uint32(n[0]), Bus: uint8(n[1]), Device: uint8(n[2]), Function: uint8(n[3])}, nil
}

func notAnAddress(s string) error {
	return fmt.Errorf("%q is not a PCI address such as 0000:0c:00.0", s)
}

// String spells the address as the kernel does.
func (a Address) String() string {
	text := appendHex(make([]byte, 0, 20), a.Domain, 4)
	text = appendHex(append(text, ':'), uint32(a.Bus), 2)
	text = appendHex(append(text, ':'), uint32(a.Device), 2)
	return string(appendHex(append(text, '.'), uint32(a.Function), 1))
}

// appendHex pads to a number of digits. Every scrape and reply spells addresses, and fmt would dominate them.
func appendHex(text []byte, n uint32, digits int) []byte {
	for i := max(digits, (bits.Len32(n)+3)/4) - 1; i >= 0; i-- {
		text = append(text, "0123456789abcdef"[n>>(4*i)&15])
	}
	return text
}

// Compare orders addresses by domain, bus, device and function.
func (a Address) Compare(b Address) int {
	return cmp.Or(
		cmp.Compare(a.Domain, b.Domain),
		cmp.Compare(a.Bus, b.Bus),
		cmp.Compare(a.Device, b.Device),
		cmp.Compare(a.Function, b.Function),
	)
}

// MarshalText lets an address be the key of a JSON object.
func (a Address) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (a *Address) UnmarshalText(text []byte) (err error) {
	*a, err = ParseAddress(string(text))
	return err
}
