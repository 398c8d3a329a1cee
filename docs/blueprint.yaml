blueprint:
  name: sightd alert
  description: Sends a notification with the event's own picture for each visitor, unless sightd is disarmed.
  domain: automation
  homeassistant:
    min_version: 2024.10.0
  input:
    events:
      name: Events
      description: A camera's Visit, a zone's visit or loitering, or a line's crossing.
      selector:
        entity:
          multiple: true
          filter: {integration: mqtt, domain: event}
    phone:
      name: Phone
      description: The companion app's action, such as notify.mobile_app_pixel.
      selector:
        text:
    labels:
      name: Labels
      description: Such as person, car or dog. With none, every label counts.
      default: [person]
      selector:
        text: {multiple: true}

mode: parallel
max: 100

triggers:
  # An entity that comes back shows its last event again.
  - trigger: state
    entity_id: !input events
    not_from: unavailable
    not_to: [unavailable, unknown]

variables:
  wanted: !input labels

conditions:
  - condition: template
    value_template: "{{ trigger.from_state is not none and trigger.to_state is not none }}"
  # An update counts when it brings the first wanted label, as when a dog turns out to be a person.
  - condition: template
    value_template: >-
      {% set event = trigger.to_state.attributes %}
      {% set is_first = wanted | count > 0 and event.get('was', []) | select('in', wanted) | list | count == 0 %}
      {{ 'disarmed' not in event and (not wanted or event.label in wanted)
         and (event.phase in ['start', 'instant'] or (event.phase == 'update' and is_first)) }}

actions:
  - action: !input phone
    data:
      message: >-
        {% set event = trigger.to_state.attributes %}
        {% set place = event.get('zone') or event.get('line') %}
        {{ event.label | capitalize }}{{ ' loitering' if event.kind == 'loiter' else '' }} at the
        {{ event.camera }}{{ ' (' ~ place ~ ')' if place else '' }}, {{ event.time | timestamp_custom('%H:%M') }}
      # A visitor's later events replace their notification. Android reads clickAction, and iOS url.
      data: >-
        {% set event = trigger.to_state.attributes %}
        {% set links = dict(image=event.picture_url, url=event.page_url, clickAction=event.page_url)
           if 'picture_url' in event else {} %}
        {{ dict(links, tag='sightd-' ~ event.id.split('-')[0] ~ '-' ~ event.track, ttl=0, priority='high') }}
