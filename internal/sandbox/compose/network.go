package compose

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// join gives a service the names that it has on any of its networks, since the sandbox has only one.
func (c *checker) join(s *Service) {
	c.alias(s, "container_name", c.config.ContainerName)
	if hostName.fits(s.Hostname) { // any other is refused already
		c.alias(s, "hostname", s.Hostname)
	}
	networks := c.config.Networks
	if len(networks) == 0 {
		networks = map[string]*types.ServiceNetworkConfig{"default": nil}
	}
	for _, name := range slices.Sorted(maps.Keys(networks)) {
		c.networks[name] = true
		if name != "default" || slices.Contains(c.names("networks"), name) {
			c.use("networks", name, &types.NetworkConfig{})
		}
		network := networks[name]
		if network == nil {
			continue
		}
		for _, alias := range network.Aliases {
			c.alias(s, "networks."+name+".aliases", alias)
		}
		if network.Ipv4Address != "" || network.Ipv6Address != "" {
			c.notice("%s does not get its fixed address: reach it by name", c.definition)
		}
	}
}

func (c *checker) alias(s *Service, key, alias string) {
	if alias != "" && alias != s.Name && alias != "localhost" && !slices.Contains(s.Aliases, alias) {
		s.Aliases = append(s.Aliases, c.matching(key, alias, hostName))
	}
}

func (c *checker) published() []Port {
	var ports []Port
	for _, given := range c.config.Ports {
		if protocol := strings.ToLower(given.Protocol); protocol != "tcp" {
			c.notice("%s has %s ports, which are not published: reach them by the service's name", c.definition, strings.ToUpper(protocol))
			continue
		}
		first, _, _ := strings.Cut(given.Published, "-") // a range means any one of it
		number, err := strconv.ParseUint(first, 10, 16)
		if first != "" && err != nil || given.Target == 0 || given.Target > math.MaxUint16 {
			c.refuse("ports", first, "%q is no pair of ports: use 1 to 65535", given.Published+":"+strconv.Itoa(int(given.Target)))
			continue
		}
		port := Port{uint16(number), uint16(given.Target)}
		switch owner, taken := c.ports[port.Published]; {
		case port.Published == 0:
			c.notice("%s names no port to publish %d on: reach it as %s:%[2]d", c.definition, port.Target, c.name)
		case slices.Contains(ports, port): // once for each address of the host
		case taken:
			c.refuse("ports", first, "service %q publishes port %d already: change one of them", owner, port.Published)
		default:
			c.ports[port.Published] = c.name
			ports = append(ports, port)
		}
	}
	return ports
}
