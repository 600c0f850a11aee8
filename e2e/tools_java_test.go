//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/sandstile/sandstile/filter"
)

// javaProgram makes the requests of assertRoundTrip. Two snippets from the manual are filled in.
const javaProgram = `
import java.net.*;
import java.net.http.*;
import java.util.Base64;

class Main {
  public static void main(String[] args) throws Exception {
    %s
    var text = HttpResponse.BodyHandlers.ofString();
    var moved = client.send(HttpRequest.newBuilder(URI.create(args[0] + "/moved")).build(), text);
    var page = client.send(HttpRequest.newBuilder(moved.uri().resolve(moved.headers().firstValue("Location").get())).build(), text);
    var post = HttpRequest.newBuilder(URI.create(args[0] + "/shout")).POST(HttpRequest.BodyPublishers.ofString(page.body()));
    System.out.println(client.send(post.build(), text).body());

    var request = HttpRequest.newBuilder(URI.create(args[0] + "/token")).header("Authorization", "made-up");
    var plain = HttpClient.newHttpClient();
    System.out.println("no password: " + plain.send(request.build(), text).statusCode());
    %s
    System.out.println("in a header: " + plain.send(request.build(), text).body());
  }
}`

func TestJavaHTTPClientUsesProxy(t *testing.T) { forEachKind(t, allKinds, testJava) }

func testJava(t *testing.T, f *toolFixture) {
	f.writeFile("Main.java", fmt.Sprintf(javaProgram, manualSnippet(t, "reference/tools.md", "For a client"), manualSnippet(t, "reference/tools.md", "For a request")))
	f.mux.HandleFunc("GET /token", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) })
	f.assertRoundTrip("java Main.java $ORIGIN", "no password: 407", "in a header: made-up")
}

const parentCoordinates = "<groupId>test</groupId><artifactId>parent</artifactId><version>1</version>"

func (f *toolFixture) publishParentPOM() {
	f.writeFile("site/test/parent/1/parent-1.pom", "<project><modelVersion>4.0.0</modelVersion>"+parentCoordinates+"<packaging>pom</packaging></project>")
	f.run("cd site/test/parent/1 && sha1sum <parent-1.pom | cut -c-40 >parent-1.pom.sha1")
}

// This test validates a project, for which Maven downloads the parent POM but needs no plugin.
func TestMavenDownloads(t *testing.T) {
	newProject := func(f *toolFixture, repository string) {
		f.publishParentPOM()
		f.writeFile("pom.xml", `<project><modelVersion>4.0.0</modelVersion><parent>`+parentCoordinates+`<relativePath/></parent><artifactId>child</artifactId>
			<repositories><repository><id>central</id><url>`+repository+`</url></repository></repositories></project>`)
	}
	forEachKind(t, tlsKinds, func(_ *testing.T, f *toolFixture) {
		newProject(f, "https://mirrored.example.com")
		f.writeFile("sandbox/.m2/settings.xml", `<settings><mirrors><mirror><id>mine</id><mirrorOf>*</mirrorOf><url>`+f.originURL+`</url></mirror></mirrors>
			<proxies><proxy><id>company</id><protocol>https</protocol><host>proxy.example.com</host></proxy></proxies></settings>`)
		f.envFlags = "--home sandbox"
		f.runTool("mvn validate", "BUILD SUCCESS")
		f.assertRecorded("GET /test/parent/1/parent-1.pom 200")
	})
	t.Run("with no home", func(t *testing.T) {
		f := newToolFixture(t, filter.KindIntercepted)
		newProject(f, f.originURL)
		// Java takes its home from the password file, not from HOME.
		f.runTool("export MAVEN_OPTS=-Duser.home=$HOME\n"+manualSnippet(t, "reference/tools.md", "Maven with no home"), "BUILD SUCCESS")
		f.assertRecorded("GET /test/parent/1/parent-1.pom 200")
	})
}

func TestGradleDownloads(t *testing.T) {
	f := newToolFixture(t, filter.KindIntercepted)
	f.publishParentPOM()
	f.writeFile("sandbox/.gradle/gradle.properties", "mine=kept\nsystemProp.https.proxyPassword=made-up-for-another-proxy")
	f.writeFile("app/settings.gradle", `buildscript {
		repositories { maven { url = "`+f.originURL+`" } }
		dependencies { classpath "test:parent:1" }
	}
	println "mine is $mine"`)
	f.envFlags = "--home sandbox"
	f.runTool("cd app && gradle --no-daemon --quiet help", "mine is kept")
	f.assertRecorded("GET /test/parent/1/parent-1.pom 200")
}

func TestJavaKeepsUserOptionsAndTrustsSystemRoots(t *testing.T) {
	m := newStoppedMachine(t)
	m.run("cat /etc/ssl/certs/ca-certificates.crt >>system-roots.pem")
	m.startServe()
	const userOptions = `export JAVA_TOOL_OPTIONS="-Dmine='a b'" && `
	m.run(userOptions+inSession("default", "java -XshowSettings:properties -version"), "mine = a b\n", "https.proxyPort = 3128\n")

	roots := m.run(inSession("default", `grep -c BEGIN "$SSL_CERT_FILE"`))
	if got := m.run("keytool -list -keystore .local/state/sandstile/bundle.p12 </dev/null 2>&1 | grep -c trustedCertEntry"); got != roots {
		t.Errorf("Java trusts %q roots, and the bundle has %q", got, roots)
	}
}
