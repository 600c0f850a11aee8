package schema

import (
	"errors"
	"maps"

	"github.com/sandstile/sandstile/inject/internal/model"
)

// These nodes find the models that a request names besides its own.
var (
	// OtherModel is the name of such a model.
	OtherModel = &Node{String: recordOtherModel, Sets: hasModel}
	// Fallbacks lists the models to try if the first one fails. Anthropic also takes the string
	// "default" there, which leaves the choice to it.
	Fallbacks = &Node{String: recordUnknownModel, True: Ignore, Number: true, Items: fallback, Fields: Fields{}, End: endUnknownModel}

	fallback = &Node{String: recordOtherModel, True: Ignore, Number: true, End: RequireModel}
	// unknownModel is a setting that can choose any model, in a way that is not read.
	unknownModel = &Node{String: recordUnknownModel, True: Ignore, Number: true, Fields: Fields{}, End: endUnknownModel}

	// ownKey is a setting that has a gateway use someone else's key or server.
	ownKey = &Node{String: func(*Walker, *Object) error {
		return errors.New("its body gives the gateway a key or a server of its own")
	}}

	// gatewayFields are the top-level keys with which a gateway lets a request choose other models, keys or servers.
	gatewayFields = newGatewayFields()
)

func newGatewayFields() Fields {
	gateway := Fields{
		"fallbacks": Fallbacks,
		// These are OpenRouter's.
		"models": Fallbacks,
		"preset": unknownModel,
		// This is Vercel's.
		"providerOptions": ObjectOf(Fields{"gateway": ObjectOf(Fields{"models": Fallbacks})}),
		// These are LiteLLM's.
		"context_window_fallbacks":     Fallbacks,
		"content_policy_fallbacks":     Fallbacks,
		"context_window_fallback_dict": unknownModel,
		"deployment_id":                unknownModel,
		"model_list":                   unknownModel,
		"router_settings_override":     unknownModel,
		"user_config":                  unknownModel,
	}
	// LiteLLM passes these on to the provider, and Copilot's WebSocket takes headers in each message.
	keyHeaders := ObjectOf(Fields{"authorization": ownKey, "x-api-key": ownKey, "api-key": ownKey})
	maps.Copy(gateway, Fields{"api_key": ownKey, "api_base": ownKey, "base_url": ownKey, "headers": keyHeaders, "extra_headers": keyHeaders})
	unknownModel.Items = unknownModel
	// A fallback can override any of the request's settings. LiteLLM also takes {"first": ["second"]}.
	fallback.Items = fallback
	fallback.Fields = Fields{"model": OtherModel, "output_config": OutputFormat}
	fallback.Rest = &Node{String: Ignore, True: Ignore, Number: true, Items: fallback, Fields: Fields{}}
	maps.Copy(fallback.Fields, gateway)
	return gateway
}

// IsGatewayField reports whether a gateway chooses models by a top-level field of that name.
func IsGatewayField(name string) bool { return gatewayFields[name] != nil }

// withGatewayFields returns a format's top-level fields together with those of the gateways.
func withGatewayFields(root Fields) Fields {
	fields := maps.Clone(gatewayFields)
	maps.Copy(fields, root)
	return fields
}

// RequireModel ends an object that should have an [OtherModel]. Without one, its model is unknown.
func RequireModel(w *Walker, o, _ *Object) error {
	if !o.Has(hasModel) {
		w.request.AddOtherModel("")
	}
	return nil
}

func recordOtherModel(w *Walker, _ *Object) error {
	w.request.AddOtherModel(model.TruncateName(w.lexer.Text))
	return w.checkPrintable()
}

func recordUnknownModel(w *Walker, _ *Object) error {
	w.request.AddOtherModel("")
	return nil
}

func endUnknownModel(w *Walker, o, _ *Object) error { return recordUnknownModel(w, o) }
