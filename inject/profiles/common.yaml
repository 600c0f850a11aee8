# This folder holds what Sandstile knows about the providers, in one file for each.
# The types catalogFile in catalog.go and profile in profile.go document the keys.
#
# In a profile, ${...} expands to the stand-in, to a parameter such as the base URL, or
# to metadata from sign_in. template.go lists the names.
#
# A path such as "tokens > access_token > exp" leads to a value in a JSON document.
# Where it meets a JWT, it continues in the JWT's claims.
#
# An AI provider's routes are exact, because a prefix would also open routes that
# store data where other people can read it.

auth_headers:
  - Authorization
  - X-Api-Key
  - Api-Key
  - Cf-Aig-Authorization # Cloudflare's AI Gateway
  - Ocp-Apim-Subscription-Key # Azure's API Management
  - X-Litellm-Api-Key

# These names are in lower case, with _ in place of -.
auth_parameters: [key, api_key, apikey, access_token, subscription_key]
