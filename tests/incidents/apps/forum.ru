# SPDX-License-Identifier: MIT
# A forum on Rack.
class Forum
  POSTS = Array.new(350) { |number| "post #{number} about topic #{number % 97}".split }

  def related_posts
    POSTS.map { |post| POSTS.max_by { |other| (post & other).size } }.size.to_s
  end

  def latest_post
    POSTS.last.join(" ")
  end

  def call(env)
    body = env["PATH_INFO"] == "/related" ? related_posts : latest_post
    [200, { "content-type" => "text/plain" }, [body]]
  end
end

run Forum.new
