//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/sandstile/sandstile/filter"
)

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

func TestJavasHTTPClient(t *testing.T) { inWays(t, everyWay, testJava) }

func testJava(t *testing.T, w *workshop) {
	w.write("Main.java", fmt.Sprintf(javaProgram, recipeIn(t, "reference/tools.md", "For a client"), recipeIn(t, "reference/tools.md", "For a request")))
	w.mux.HandleFunc("GET /token", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) })
	w.wantRoundTrip("java Main.java $ORIGIN", "no password: 407", "in a header: made-up")
}

const parentID = "<groupId>test</groupId><artifactId>parent</artifactId><version>1</version>"

func (w *workshop) publishParent() {
	w.write("site/test/parent/1/parent-1.pom", "<project><modelVersion>4.0.0</modelVersion>"+parentID+"<packaging>pom</packaging></project>")
	w.run("cd site/test/parent/1 && sha1sum <parent-1.pom | cut -c-40 >parent-1.pom.sha1")
}

// Maven fetches a parent to validate a project, and needs no plug-in for that.
func TestMaven(t *testing.T) {
	newProject := func(w *workshop, repository string) {
		w.publishParent()
		w.write("pom.xml", `<project><modelVersion>4.0.0</modelVersion><parent>`+parentID+`<relativePath/></parent><artifactId>child</artifactId>
			<repositories><repository><id>central</id><url>`+repository+`</url></repository></repositories></project>`)
	}
	inWays(t, overTLS, func(_ *testing.T, w *workshop) {
		newProject(w, "https://mirrored.example.com")
		w.write("sandbox/.m2/settings.xml", `<settings><mirrors><mirror><id>mine</id><mirrorOf>*</mirrorOf><url>`+w.origin+`</url></mirror></mirrors>
			<proxies><proxy><id>company</id><protocol>https</protocol><host>proxy.example.com</host></proxy></proxies></settings>`)
		w.envFlags = "--home sandbox"
		w.use("mvn validate", "BUILD SUCCESS")
		w.wantListed("GET /test/parent/1/parent-1.pom 200")
	})
	t.Run("with no home", func(t *testing.T) {
		w := newWorkshop(t, filter.KindIntercepted)
		newProject(w, w.origin)
		// Java takes its home from the password file, not from HOME.
		w.use("export MAVEN_OPTS=-Duser.home=$HOME\n"+recipeIn(t, "reference/tools.md", "Maven with no home"), "BUILD SUCCESS")
		w.wantListed("GET /test/parent/1/parent-1.pom 200")
	})
}

func TestGradle(t *testing.T) {
	w := newWorkshop(t, filter.KindIntercepted)
	w.publishParent()
	w.write("sandbox/.gradle/gradle.properties", "mine=kept\nsystemProp.https.proxyPassword=made-up-for-another-proxy")
	w.write("app/settings.gradle", `buildscript {
		repositories { maven { url = "`+w.origin+`" } }
		dependencies { classpath "test:parent:1" }
	}
	println "mine is $mine"`)
	w.envFlags = "--home sandbox"
	w.use("cd app && gradle --no-daemon --quiet help", "mine is kept")
	w.wantListed("GET /test/parent/1/parent-1.pom 200")
}

func TestJavaKeepsTheUsersOptionsAndTrustsAllOfTheSystemsRoots(t *testing.T) {
	m := newStoppedMachine(t)
	m.run("cat /etc/ssl/certs/ca-certificates.crt >>system-roots.pem")
	m.start()
	const own = `export JAVA_TOOL_OPTIONS="-Dmine='a b'" && `
	m.run(own+in("default", "java -XshowSettings:properties -version"), "mine = a b\n", "https.proxyPort = 3128\n")

	roots := m.run(in("default", `grep -c BEGIN "$SSL_CERT_FILE"`))
	if got := m.run("keytool -list -keystore .local/state/sandstile/bundle.p12 </dev/null 2>&1 | grep -c trustedCertEntry"); got != roots {
		t.Errorf("Java trusts %q roots, and the bundle has %q", got, roots)
	}
}
