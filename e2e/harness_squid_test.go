//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const (
	squidAddress  = "127.0.0.1:8080"
	squidUser     = "corp"
	squidPassword = "made-up proxy/password+1"

	// behindSquid has the keys under upstream, other than by_name, that send a machine's traffic to startSquid.
	behindSquid = "  proxy: http://" + squidUser + "@" + squidAddress + "\n  proxy_password_file: ~/squid-password\n"
)

// squidRules are added to Debian's stock access rules, where its conf.d is included. Like many
// companies, they ask for a password, and refuse a CONNECT to a bare address.
const squidRules = `
auth_param basic program %[1]s/basic_ncsa_auth %[1]s/users
auth_param basic children 1
acl bare_address url_regex ^[0-9.]+:[0-9]+$ ^\[
acl signed_in proxy_auth REQUIRED
http_access deny CONNECT bare_address
http_access deny !signed_in
`

// squidSettings keep all of Squid's files in one folder, and turn off what the tests do not need. With
// the search domain of /etc/resolv.conf, each of its lookups would take ten seconds.
const squidSettings = `
http_port %[2]s
dns_nameservers 127.0.0.1
hosts_file %[1]s/hosts
access_log stdio:%[1]s/access.log
cache_log %[1]s/cache.log
unlinkd_program %[1]s/unlinkd
logfile_daemon %[1]s/log_file_daemon
pid_filename none
netdb_filename none
pinger_enable off
visible_hostname squid
max_filedescriptors 1024
cache deny all
`

// startSquid runs a company's Squid until the test ends, and returns the path of its access log. Call
// it before serve starts, and after the hosts in hiddenNames are served. From then on, only Squid can
// resolve those.
func (m *machine) startSquid(hiddenNames ...string) (accessLog string) {
	m.t.Helper()
	// Squid gives up root, so it gets a folder that anyone may write to, with a copy of its helpers.
	folder := assert.Must(os.MkdirTemp("", "squid"))(m.t) //nolint:usetesting // Only root can enter t.TempDir.
	m.t.Cleanup(func() { _ = os.RemoveAll(folder) })
	unpacked := filepath.Join(assert.Must(filepath.EvalSymlinks(assert.Must(exec.LookPath("squid"))(m.t)))(m.t), "../../..")

	var hosts strings.Builder
	for _, name := range hiddenNames {
		fmt.Fprintln(&hosts, m.Addr(name), name)
		m.SetAddrs(name)
	}
	stock := string(assert.Must(os.ReadFile(filepath.Join(unpacked, "etc/squid/squid.conf")))(m.t))
	assert.Contains(m.t, stock, "\nhttp_access deny CONNECT !SSL_ports\n", "\ninclude /etc/squid/conf.d/*.conf\n")
	config := strings.NewReplacer(
		"\ninclude /etc/squid/conf.d/*.conf\n", fmt.Sprintf(squidRules, folder),
		"\nhttp_port 3128\n", fmt.Sprintf(squidSettings, folder, squidAddress),
		"\ncoredump_dir /var/spool/squid\n", "\n",
	).Replace(stock)
	m.writeFile("squid/squid.conf", config)
	m.writeFile("squid/hosts", hosts.String())
	m.writeFile("squid-password", squidPassword+"\n")
	m.run(fmt.Sprintf(`echo "%[1]s:$(openssl passwd -5 -in squid-password)" >squid/users &&
		cp squid/* %[3]s && cd %[2]s && cp basic_ncsa_auth unlinkd log_file_daemon %[3]s && chmod -R a+rwX %[3]s`, squidUser, shellQuote(unpacked+"/usr/lib/squid"), folder))

	m.startDaemon("squid", "squid -N -d1 -f "+folder+"/squid.conf")
	m.eventually("cat squid.log", "Accepting HTTP")
	return folder + "/access.log"
}
