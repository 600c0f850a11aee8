package compose

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// addNetworkAliases gives s the aliases that it has on any of its networks, because the sandbox has
// only one network.
func (c *serviceChecker) addNetworkAliases(s *Service) {
	c.addAlias(s, "container_name", c.config.ContainerName)
	// An invalid hostname has been refused already, and should not be refused twice.
	if hostName.matches(s.Hostname) {
		c.addAlias(s, "hostname", s.Hostname)
	}
	networks := c.config.Networks
	if len(networks) == 0 {
		networks = map[string]*types.ServiceNetworkConfig{"default": nil}
	}
	for _, name := range slices.Sorted(maps.Keys(networks)) {
		c.networks[name] = true
		if name != "default" || slices.Contains(c.sectionNames("networks"), name) {
			c.resolveResource("networks", name, &types.NetworkConfig{})
		}
		network := networks[name]
		if network == nil {
			continue
		}
		for _, alias := range network.Aliases {
			c.addAlias(s, "networks."+name+".aliases", alias)
		}
		if network.Ipv4Address != "" || network.Ipv6Address != "" {
			c.addNotice("%s does not get its fixed address: reach it by name", c.definition)
		}
	}
}

func (c *serviceChecker) addAlias(s *Service, key, alias string) {
	if alias != "" && alias != s.Name && alias != "localhost" && !slices.Contains(s.Aliases, alias) {
		s.Aliases = append(s.Aliases, c.checkSyntax(key, alias, hostName))
	}
}

// checkPorts returns the TCP ports that the service publishes.
func (c *serviceChecker) checkPorts() []Port {
	var ports []Port
	for _, written := range c.config.Ports {
		if protocol := strings.ToLower(written.Protocol); protocol != "tcp" {
			c.addNotice("%s has %s ports, which are not published: reach them by the service's name", c.definition, strings.ToUpper(protocol))
			continue
		}
		// A published range means any one port of it, so the first will do.
		first, _, _ := strings.Cut(written.Published, "-")
		number, err := strconv.ParseUint(first, 10, 16)
		if first != "" && err != nil || written.Target == 0 || written.Target > math.MaxUint16 {
			c.refuse("ports", first, "%q is no pair of ports: use 1 to 65535", written.Published+":"+strconv.Itoa(int(written.Target)))
			continue
		}
		port := Port{uint16(number), uint16(written.Target)}
		switch owner, taken := c.portOwners[port.Published]; {
		case port.Published == 0:
			c.addNotice("%s names no port to publish %d on: reach it as %s:%[2]d", c.definition, port.Target, c.name)
		case slices.Contains(ports, port): // The file repeats a port for each host address.
		case taken:
			c.refuse("ports", first, "service %q publishes port %d already: change one of them", owner, port.Published)
		default:
			c.portOwners[port.Published] = c.name
			ports = append(ports, port)
		}
	}
	return ports
}
